"""Cells as numbers, names and flags. The usual spelling is tried on all, and the rest only on what is left."""

import functools
import re
from collections.abc import Callable, Mapping

import numpy as np
import polars as pl

from monitor.agent_names import PADDING

Parser = Callable[[pl.Series], pl.Series]

_MISSING = ["", "-", "na", "n/a", "#n/a", "nan", "nat", "null", "none", "nil", "<na>", "\\n"]
YES, NO = ("true", "yes", "y", "t", "1", "1.0"), ("false", "no", "n", "f", "0", "0.0")
NULL_MARK = "\\N"  # An empty cell in the text exports of ClickHouse, Hive, MySQL and PostgreSQL.
NO_VALUE = 2.0**63  # As a float, the largest 64-bit integer, which feeds write for a price that does not exist.
_TYPESET = {"\u2212": "-"} | {chr(ord(mark) + 0xFEE0): mark for mark in "0123456789.,+-"}  # Also in full width.
_SPACES = " '\u00a0\u202f\u2019"


@functools.lru_cache(maxsize=4096)
def folded(name: str) -> str:
    """A column's name without what people vary: letter case, spaces, hyphens and underscores."""
    return re.sub(r"[\s_-]", "", name).casefold()


def first_of(cells: pl.Series, *parsers: Parser) -> pl.Series:
    """What the first parser to understand each cell makes of it; null where none does."""
    parsed = parsers[0](cells)
    if len(parsers) == 1 or parsed.null_count() == cells.null_count():
        return parsed
    if parsed.null_count() == len(cells):
        return first_of(cells, *parsers[1:])
    left = (parsed.is_null() & cells.is_not_null()).arg_true()
    return parsed.scatter(left, first_of(cells.gather(left), *parsers[1:]))


def as_strings(cells: pl.Series) -> pl.Series:
    if cells.dtype.is_float():
        return cells.fill_nan(None).cast(pl.String).str.strip_suffix(".0")
    if cells.dtype.is_decimal():
        return cells.cast(pl.String).str.replace(r"\.0+$", "")
    if cells.dtype == pl.Duration:
        return cells.dt.to_string()
    if cells.dtype == pl.Binary:
        try:
            return cells.cast(pl.String)
        except pl.exceptions.ComputeError:  # Not text, but bytes such as an address.
            return cells.bin.encode("hex")
    return cells.cast(pl.String)


def missing(cells: pl.Series) -> pl.Series:
    return plain(cells).is_in(_MISSING).fill_null(True)


def plain(cells: pl.Series) -> pl.Series:
    return names(cells).str.to_lowercase()


def names(cells: pl.Series) -> pl.Series:
    return as_strings(cells).str.strip_chars(PADDING)


def flags(cells: pl.Series) -> pl.Series:
    return words(cells, {"true": 1, "false": 0} | dict.fromkeys(YES, 1) | dict.fromkeys(NO, 0)).cast(pl.Boolean)


def no_value(numbers: pl.Series) -> pl.Series:
    """Whether each float is an end of the range of 64-bit integers."""
    return pl.Series(numbers.name, np.isin(numbers.to_numpy(), [NO_VALUE, -NO_VALUE, 2 * NO_VALUE]))


def base64_decimals(cells: pl.Series, scale: int) -> pl.Series:
    """Kafka Connect's decimals in JSON: the bytes of a big-endian integer in two's complement."""
    digits = pl.first().str.decode("base64", strict=False).bin.encode("hex")
    padded = pl.when(digits >= "8").then(digits.str.pad_start(32, "f")).otherwise(digits.str.pad_start(32, "0"))
    whole = padded.str.decode("hex").bin.reinterpret(dtype=pl.Int128, endianness="big")
    return as_strings(cells).to_frame().select(whole.cast(pl.String) + f"e{-scale}").to_series().cast(pl.Float64)


def numbers(cells: pl.Series, decimal: str | None = None) -> pl.Series:
    if cells.dtype.is_numeric() or cells.dtype == pl.Null:
        return cells.cast(pl.Float64)
    spelled = functools.partial(_spelled_numbers, decimal=decimal or ".")
    if decimal == ",":
        return first_of(as_strings(cells), _comma_numbers, spelled)
    return first_of(as_strings(cells), _floats, spelled)


def without_grouping(text: pl.Series, decimal: str) -> pl.Series:
    """Numbers lose their thousands separators, and other text stays as it is."""
    is_number = text.str.contains(f"^{_number_pattern(decimal)}$").fill_null(False)
    return text.str.replace_all(f"[{_grouping(decimal)}]", "").zip_with(is_number, text)


def words(cells: pl.Series, meanings: Mapping[str, int]) -> pl.Series:
    """Int8 codes of words in any letter case. `meanings` has the two usual spellings first."""
    (first, one), (second, other), *_ = meanings.items()

    def usual(text: pl.Series) -> pl.Series:
        is_first = text == first
        codes = is_first.cast(pl.Int8) * (one - other) + other
        known = is_first | (text == second)
        return codes if known.all() else codes.set(~known.fill_null(False), None)

    def any_spelling(text: pl.Series) -> pl.Series:
        return plain(text).replace_strict(dict(meanings), default=None, return_dtype=pl.Int8)

    return first_of(as_strings(cells), usual, any_spelling)


def decimal_mark(cell: str) -> str | None:
    """The mark that a number can only be using as its decimal mark."""
    readable = [mark for mark in ".," if re.fullmatch(_number_pattern(mark), cell.strip(" R$€£¥()"))]
    return readable[0] if len(readable) == 1 else None


def _floats(text: pl.Series) -> pl.Series:
    return text.cast(pl.Float64, strict=False)


def _comma_numbers(text: pl.Series) -> pl.Series:
    return _floats(text.str.replace_many({",": ".", ".": ","}))


def _number_pattern(decimal: str) -> str:
    grouped = f"[1-9][0-9]{{0,2}}(?:[{_grouping(decimal)}][0-9]{{3}})+"
    return f"[-+]?(?:{grouped}|[0-9]*)(?:[{decimal}][0-9]*)?(?:[eE][-+]?[0-9]+)?"


def _grouping(decimal: str) -> str:
    return _SPACES + ("," if decimal == "." else ".")


def _spelled_numbers(text: pl.Series, decimal: str) -> pl.Series:
    """With padding, thousands separators, a currency sign, or a minus as typesetters and accountants write it."""
    if not text.str.contains(r"\d").any():
        return _floats(text)
    text = text.str.replace_many(_TYPESET).str.replace(r"R?[$€£¥]", "").str.strip_chars()
    text = text.str.replace(r"^\((.*)\)$|^(.*)-$", "-$1$2")
    digits = text.str.extract(f"^({_number_pattern(decimal)})$").str.replace_all(f"[{_grouping(decimal)}]", "")
    return _floats(digits.str.replace(",", ".", literal=True))
