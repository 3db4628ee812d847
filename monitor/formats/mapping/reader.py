"""What makes a cell valid, and what is said of one that is not."""

import math
from collections.abc import Iterable
from typing import cast

import numpy as np
import polars as pl

from monitor.events import UNNAMED_INSTRUMENT
from monitor.formats.limits import MAX_NAME_BYTES, MAX_NUMBER
from monitor.formats.mapping import values
from monitor.formats.mapping.times import EITHER_ORDER, dated, times, times_of_day
from monitor.formats.rows import Rows
from monitor.settings.input import Mapping
from monitor.texts import flattened

PARTIES = ("buyer", "seller")
_YES, _NO = ("true", "yes", "y", "t", "1", "1.0"), ("false", "no", "n", "f", "0", "0.0")
# What databases and data frames write for no id. Most could be a name, so agents and instruments keep them.
_NO_ID = ["-", "NULL", "null", "None", "nan", "NA", "N/A", "n/a", "#N/A", "<NA>", "\\N"]
_NO_NAME = ["", "NaN"]  # Python's JSON has NaN for an empty cell.
_SPACES = [byte for byte in range(128) if chr(byte).isspace()]
_ROUNDED_ID = r"^\d(\.\d+)?[eE]\+\d+$"


class Reader:
    """Typed columns from cells. A row whose cell cannot be read is rejected."""

    def __init__(self, cells: dict[str, pl.Series], rows: Rows, mapping: Mapping) -> None:
        self.cells, self.rows, self.mapping = cells, rows, mapping

    def cell(self, name: str) -> pl.Series:
        return self.cells[name] if name in self.cells else pl.Series(dtype=pl.String).clear(len(self.rows))

    def leniently(self) -> Reader:
        """The same cells, of which one that cannot be read is only a missing value."""
        return Reader(self.cells, Rows.unaccounted(len(self.rows)), self.mapping)

    def agent_if_any(self, name: str) -> pl.Series:
        lenient = self.leniently()
        names = lenient.name(name)
        return names.set(pl.Series(lenient.rows.out), None) if lenient.rows.out.any() else names

    def required(self, name: str, cells: pl.Series | None = None) -> pl.Series:
        cells = self.cell(name) if cells is None else cells
        if cells.has_nulls():
            theirs = " or ".join(map(str, self.mapping.columns.get(name, [name])))
            self.rows.reject(cells.is_null(), "missing_field", f"no {theirs}")
        return cells

    def time(self) -> pl.Series:
        if "date" in self.cells and ("time" not in self.cells or self.cells["time"].dtype in (pl.Time, pl.Duration)):
            cells = self.required("date")
            parsed = times_of_day(cells, self.required("time" if "time" in self.cells else "clock"), self.mapping)
        else:
            cells = self.required("time")
            if "date" in self.cells and cells.dtype in (pl.String, pl.Categorical):
                cells = dated(self.cells["date"], values.as_strings(cells))
            parsed = times(cells, self.mapping)
        if parsed.has_nulls():
            if cells.dtype == pl.String and not self.mapping.date_order:
                why = "time {} may have its day or its month first: set date_order to day_first or month_first"
                self.rows.reject(parsed.is_null() & cells.str.contains(EITHER_ORDER), "bad_time", why, cells)
            why = "time {} is not a date and time from 1980 to 2099, or its zone's clocks skipped or repeated it"
            why += ": see the settings time_format, time_unit and time_zone"
            self.rows.reject(parsed.is_null(), "bad_time", why, cells)
        return parsed

    def instrument(self) -> pl.Series:
        names = self.name("instrument")
        return names.fill_null(self.mapping.instrument or UNNAMED_INSTRUMENT) if names.has_nulls() else names

    def name(self, name: str) -> pl.Series:
        if name not in self.cells:
            return self.cell(name)
        text = values.as_strings(self.cells[name])
        # A search of all the column's bytes at once rules out most of the checks of each cell.
        data, offsets = flattened(text)
        if not data.isascii() or any(space in data for space in _SPACES):
            data, offsets = flattened(text := values.names(text))
        sizes = np.diff(offsets)
        if np.count_nonzero(sizes == 0) > text.null_count() or _may_hold(data, "NaN"):
            text = text.replace(_NO_NAME, None)
        self.rows.reject(sizes > MAX_NAME_BYTES, "too_large", f"{name} is over {MAX_NAME_BYTES} bytes")
        # pandas makes ids floats once one is missing.
        if name != "instrument" and _may_hold(data, ".0") and text.str.ends_with(".0").any():
            text = text.str.replace(r"^([1-9][0-9]*)\.0$", "$1")
        ours = "agent" if name in (*PARTIES, "counterparty") else name.removeprefix("buyer_").removeprefix("seller_")
        if ours.endswith("_id"):
            text = self._id(name, text, data)
        if {name, ours} & set(self.mapping.strip_zeros):
            text = text.str.strip_chars_start("0").replace("", "0")
        return text

    def _id(self, name: str, text: pl.Series, data: bytes) -> pl.Series:
        """Fills that share an id are merged or dropped, so what only looks like the same id must not pass for one."""
        if b"+" in data:
            why = f"{name} {{}} has lost its last digits: export the column as text, or leave it out"
            self.rows.reject(text.str.contains(_ROUNDED_ID), "bad_number", why, text)
        if any(_may_hold(data, word) for word in _NO_ID):
            return text.set(text.is_in(_NO_ID).fill_null(False), None)
        return text

    def number(self, name: str, required: bool = False) -> pl.Series:
        cells = self.required(name) if required else self.cell(name)
        parsed = values.numbers(cells, self.mapping.decimal)
        if parsed.null_count() == cells.null_count() and _usual(parsed):
            return parsed
        odd = ~(parsed.abs() <= MAX_NUMBER).fill_null(False)
        self._unreadable(odd & cells.is_not_null(), cells, required, "bad_number", f"{name} {{}} is not a number")
        return parsed.set(odd, None)

    def size(self, name: str) -> pl.Series:
        sizes = self.number(name)
        self.rows.reject(sizes < 0, "bad_size", f"{name} {{}} is negative", sizes)
        return sizes

    def word(self, name: str, meanings: dict[str, int], reason: str, hint: str, required: bool = False) -> pl.Series:
        cells = self.required(name) if required else self.cell(name)
        codes = values.words(cells, meanings)
        if codes.null_count() > cells.null_count():
            self._unreadable(codes.is_null() & cells.is_not_null(), cells, required, reason, f"{name} {{}} {hint}")
        return codes

    def flag(self, name: str, yes: Iterable[str] = (), no: Iterable[str] = ()) -> pl.Series:
        if self.cell(name).dtype == pl.Boolean and not (yes or no):
            return self.cells[name]
        taker, maker = (["taker"], ["maker"]) if "aggressor" in name else ([], [])
        meanings = meanings_of((*_YES, *taker), (*_NO, *maker), yes, no, 1, 0)
        hint = "is neither yes nor no" + (": list it under aggressive or passive" if "aggressor" in name else "")
        return self.word(name, meanings, "bad_flag", hint).cast(pl.Boolean)

    def _unreadable(self, mask: pl.Series, cells: pl.Series, required: bool, reason: str, why: str) -> None:
        if not required:  # N/A and the like are missing values.
            mask = mask.scatter(odd := mask.arg_true(), ~values.missing(cells.gather(odd)))
        self.rows.reject(mask, reason, why, cells)


def meanings_of(
    these: tuple[str, ...], those: tuple[str, ...], more: Iterable[str], others: Iterable[str], one: int, other: int
) -> dict[str, int]:
    """Words for `one` and for `other`: the usual ones, and then the user's, which win."""
    usual = {these[0]: one, those[0]: other} | dict.fromkeys(these, one) | dict.fromkeys(those, other)
    return usual | {w.strip().lower(): code for listed, code in ((more, one), (others, other)) for w in listed}


def _may_hold(data: bytes, word: str) -> bool:
    """By its letters one at a time, which is far faster than a search for the word."""
    return all(letter in data for letter in word.encode())


def _usual(numbers: pl.Series) -> bool:
    least, most = cast(float, numbers.min() or 0), cast(float, numbers.max() or 0)
    return least >= -MAX_NUMBER and most <= MAX_NUMBER and not math.isnan(numbers.sum())
