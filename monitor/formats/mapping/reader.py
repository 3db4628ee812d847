"""What makes a cell valid, and what is said of one that is not."""

import math
import re
from collections.abc import Iterable
from typing import cast

import numpy as np
import polars as pl

from monitor.agent_names import in_plain_unicode, with_lower_addresses
from monitor.arrays import Array
from monitor.events import UNNAMED_INSTRUMENT, Kind
from monitor.formats.limits import MAX_NAME_BYTES, MAX_NUMBER
from monitor.formats.mapping import values
from monitor.formats.mapping.times import EITHER_ORDER, ENDS_IN_ZONE, beside, dated, times, times_of_day
from monitor.formats.mapping.zones import zone_called
from monitor.formats.rows import Mask, Rows
from monitor.settings.input import PARTIES, Mapping, derivations
from monitor.texts import distinct_bytes, flattened

_NO_NAME = ["", "NaN"]  # Python's JSON has NaN for an empty cell.
# What databases and data frames write for no value. The words among them could be an agent's name.
_NO_AGENT = [values.NULL_MARK, "<NA>", "#N/A", "(null)", "\u1d3a\u1d41\u1d38\u1d38"]
_NO_ID = ["-", "NULL", "null", "None", "nan", "NA", "N/A", "n/a"]
_ROUNDED_ID = r"^\d(\.\d+)?[eE]\+\d+$"


class Reader:
    """Typed columns from cells. A row whose cell cannot be read is rejected."""

    def __init__(self, cells: dict[str, pl.Series], rows: Rows, kind: Kind, mapping: Mapping) -> None:
        self.cells, self.rows, self.kind, self.mapping = cells, rows, kind, mapping

    def cell(self, name: str) -> pl.Series:
        return self.cells[name] if name in self.cells else pl.Series(dtype=pl.String).clear(len(self.rows))

    def leniently(self) -> Reader:
        """The same cells, of which one that cannot be read is only a missing value."""
        return Reader(self.cells, Rows.unaccounted(len(self.rows)), self.kind, self.mapping)

    def excusing(self, rows: pl.Series) -> Reader:
        """The same cells, of which these rows need none."""
        return Reader(self.cells, self.rows.sparing(rows.to_numpy()), self.kind, self.mapping)

    def reject(self, mask: Mask, reason: str, name: str, fault: str, cells: pl.Series) -> None:
        """The sentence names our column, the value, and their column if that has another name."""
        if mask.any():
            origin = "" if self._origin(name) == name else f" from {self._origin(name)}"
            self.rows.reject(mask, reason, f"{name} {{}}{origin} {fault}", cells)

    def required(self, name: str, cells: pl.Series | None = None, hint: str = "") -> pl.Series:
        cells = self.cell(name) if cells is None else cells
        if cells.has_nulls():
            derived = f"{name} from " * (name in derivations(self.mapping))
            self.rows.reject(cells.is_null(), "missing_field", f"no {derived}{self._origin(name)}{hint}")
        return cells

    def _origin(self, name: str) -> str:
        if name in derivations(self.mapping):
            return f"input.{self.kind}.derive.{name}"
        return " or ".join(map(str, self.mapping.columns.get(name, [name])))

    def time(self) -> pl.Series:
        if "date" in self.cells and ("time" not in self.cells or self.cells["time"].dtype in (pl.Time, pl.Duration)):
            dates, clocks = self.required("date"), self.required("time" if "time" in self.cells else "clock")
            if (parsed := times_of_day(dates, clocks, self.mapping)).has_nulls():
                self._reject_times(parsed.is_null(), beside(dates, clocks))
            return parsed
        cells = self.required("time")
        if "date" in self.cells and cells.dtype in (pl.String, pl.Categorical):
            cells = dated(self.cells["date"], values.as_strings(cells))
        if (parsed := times(cells, self.mapping)).has_nulls():
            self._reject_times(parsed.is_null(), cells)
        return parsed

    def _reject_times(self, unread: pl.Series, cells: pl.Series) -> None:
        if cells.dtype == pl.String:
            if not self.mapping.date_order:
                fault = "may have its day or its month first: set date_order to day_first or month_first"
                self.reject(unread & cells.str.contains(EITHER_ORDER), "bad_time", "time", fault, cells)
            zones, home = cells.filter(unread).str.extract(ENDS_IN_ZONE, 2), self.mapping.time_zone or "UTC"
            unclear = [name for name in zones.drop_nulls().unique() if zone_called(name, home) is None]
            if unclear := [name for name in unclear if name.upper() not in ("AM", "PM")]:
                fault = "names a zone (%Z) that is unknown or ambiguous: set time_zone to one that goes by that name"
                named = cells.str.extract(ENDS_IN_ZONE, 2).is_in(unclear)
                self.reject(unread & named, "bad_time", "time", fault, cells)
        fault = "is not a date and time from 1980 to 2099, or its zone's clocks skipped or repeated it"
        self.reject(
            unread, "bad_time", "time", f"{fault}: see the settings time_format, time_unit and time_zone", cells
        )

    def instrument(self) -> pl.Series:
        names = self.name("instrument")
        return names.fill_null(self.mapping.instrument or UNNAMED_INSTRUMENT) if names.has_nulls() else names

    def name(self, name: str) -> pl.Series:
        if name not in self.cells:
            return self.cell(name)
        text = values.as_strings(self.cells[name])
        # The few bytes that occur in the column rule out most of the checks of each cell.
        letters, sizes = _letters_and_sizes(text)
        if not letters.isascii() or min(letters, default=255) <= ord(" "):
            letters, sizes = _letters_and_sizes(text := values.names(text))
        if np.count_nonzero(sizes == 0) > text.null_count() or _may_hold(letters, "NaN"):
            text = text.replace(_NO_NAME, None)
        self.rows.reject(sizes > MAX_NAME_BYTES, "too_large", f"{name} is over {MAX_NAME_BYTES} bytes")
        # pandas makes ids floats once one is missing.
        if name != "instrument" and _may_hold(letters, ".0") and text.str.ends_with(".0").any():
            text = text.str.replace(r"^([1-9][0-9]*)\.0$", "$1")
        ours = "agent" if name in (*PARTIES, "counterparty") else re.sub("^(buyer|seller|original)_", "", name)
        if not letters.isascii() and not ours.endswith("_id"):
            text = in_plain_unicode(text)
        if ours == "agent":
            text = _agents(text, letters, sizes)
        elif ours.endswith("_id"):
            text = self._id(name, text, letters)
        if {name, ours} & set(self.mapping.strip_zeros):
            text = text.str.strip_chars_start("0").replace("", "0")
        return text

    def name_of(self, name: str, cell: str) -> str | None:
        """One name, as it would be read in this column."""
        lone = Reader({name: pl.Series([cell])}, Rows.unaccounted(1), self.kind, self.mapping)
        return cast(str | None, lone.agent_if_any(name).item())

    def agent_if_any(self, name: str) -> pl.Series:
        lenient = self.leniently()
        names = lenient.name(name)
        return names.set(pl.Series(lenient.rows.out), None) if lenient.rows.out.any() else names

    def _id(self, name: str, text: pl.Series, letters: bytes) -> pl.Series:
        """Fills that share an id are merged or dropped, so what only looks like the same id must not pass for one."""
        if b"+" in letters:
            fault = "has lost its last digits: export the column as text, or leave it out"
            self.reject(text.str.contains(_ROUNDED_ID), "bad_number", name, fault, text)
        return _without(text, letters, [*_NO_ID, *_NO_AGENT])

    def number(self, name: str, required: bool = False) -> pl.Series:
        cells = self.required(name) if required else self.cell(name)
        parsed = values.numbers(cells, self.mapping.decimal)
        if parsed.null_count() == cells.null_count() and _usual(parsed):
            return parsed
        odd, marked = ~(parsed.abs() <= MAX_NUMBER).fill_null(False), values.no_value(parsed)
        fault = f"is not a number: see the settings decimal, input.{self.kind}.derive and base64_decimals"
        self._unreadable(odd & cells.is_not_null(), name, required, "bad_number", fault)
        if required:
            self.reject(marked, "bad_number", name, "is the largest integer, which stands for no value", cells)
        return parsed.set(odd | marked, None)

    def size(self, name: str, sizes: pl.Series | None = None) -> pl.Series:
        sizes = self.number(name) if sizes is None else sizes
        self.reject(sizes < 0, "bad_size", name, "is negative", sizes)
        return sizes

    def word(self, name: str, meanings: dict[str, int], reason: str, hint: str, required: bool = False) -> pl.Series:
        cells = self.required(name) if required else self.cell(name)
        codes = values.words(cells, meanings)
        if codes.null_count() > cells.null_count():
            self._unreadable(codes.is_null() & cells.is_not_null(), name, required, reason, hint)
        return codes

    def flag(self, name: str, yes: Iterable[str] = (), no: Iterable[str] = ()) -> pl.Series:
        if self.cell(name).dtype == pl.Boolean and not (yes or no):
            return self.cells[name]
        taker, maker = (["taker"], ["maker"]) if "aggressor" in name else ([], [])
        meanings = meanings_of((*values.YES, *taker), (*values.NO, *maker), yes, no, 1, 0)
        hint = "is neither yes nor no" + (": list it under aggressive or passive" if "aggressor" in name else "")
        return self.word(name, meanings, "bad_flag", hint).cast(pl.Boolean)

    def _unreadable(self, mask: pl.Series, name: str, required: bool, reason: str, fault: str) -> None:
        cells = self.cell(name)
        if not required:  # N/A and the like are missing values.
            mask = mask.scatter(odd := mask.arg_true(), ~values.missing(cells.gather(odd)))
        self.reject(mask, reason, name, fault, cells)


def meanings_of(
    these: tuple[str, ...], those: tuple[str, ...], more: Iterable[str], others: Iterable[str], one: int, other: int
) -> dict[str, int]:
    """Words for `one` and for `other`: the usual ones, and then the user's, which win."""
    usual = {these[0]: one, those[0]: other} | dict.fromkeys(these, one) | dict.fromkeys(those, other)
    return usual | {w.strip().lower(): code for listed, code in ((more, one), (others, other)) for w in listed}


def _letters_and_sizes(text: pl.Series) -> tuple[bytes, Array]:
    data, offsets = flattened(text)
    return distinct_bytes(data), offsets[1:] - offsets[:-1]


def _agents(text: pl.Series, letters: bytes, sizes: Array) -> pl.Series:
    """The last steps of `agent_names.respelled`, each taken only if the column's bytes call for it."""
    if (b"x" in letters or b"X" in letters or sizes.max(initial=0) >= 40) and _may_hold_capitals(letters):
        text = with_lower_addresses(text)
    return _without(text, letters, _NO_AGENT)


def _may_hold_capitals(letters: bytes) -> bool:
    return any(letter in letters for letter in b"ABCDEFX")


def _without(text: pl.Series, letters: bytes, words: list[str]) -> pl.Series:
    return text.set(text.is_in(words).fill_null(False), None) if any(_may_hold(letters, w) for w in words) else text


def _may_hold(letters: bytes, word: str) -> bool:
    return not word.encode().translate(None, letters)


def _usual(numbers: pl.Series) -> bool:
    least, most = cast(float, numbers.min() or 0), cast(float, numbers.max() or 0)
    return least > -values.NO_VALUE and most < values.NO_VALUE and not math.isnan(numbers.sum())
