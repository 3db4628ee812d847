"""One side of a book: its levels as lists of prices and sizes, best first, sizes per level."""

import re
from collections.abc import Iterable, Sequence

import numpy as np
import polars as pl

from monitor.arrays import Array
from monitor.formats.limits import MAX_ITEMS, MAX_NUMBER
from monitor.formats.mapping import values
from monitor.formats.parsing.json_values import LEVEL, as_lists, lists_of
from monitor.formats.parsing.spans import Spans
from monitor.formats.rows import Rows


def level_columns(pattern: str, names: Iterable[str]) -> list[str]:
    """The columns that a pattern such as `Bid_{level}_Price` names, by level."""
    matcher = re.compile(r"(\d+)".join(re.escape(values.folded(part)) for part in pattern.split(LEVEL, 1)))
    levels = {int(match[1]): name for name in names if (match := matcher.fullmatch(values.folded(name)))}
    return [levels[level] for level in sorted(levels)]


def side_by_side(columns: Sequence[pl.Series]) -> pl.Series:
    """A list a row, from a column a level."""
    if len({column.dtype for column in columns}) > 1:
        numeric = all(column.dtype.is_numeric() or column.dtype == pl.Null for column in columns)
        columns = [column.cast(pl.Float64 if numeric else pl.String) for column in columns]
    rows, levels = len(columns[0]), len(columns)
    by_row = np.arange(rows * levels).reshape(levels, rows).T.ravel()
    return lists_of(pl.concat(columns, rechunk=True).gather(by_row), np.full(rows, levels), np.ones(rows, bool))


def book_side(
    side: str, prices: pl.Series, sizes: pl.Series, rows: Rows, decimal: str | None, cumulative: bool
) -> dict[str, pl.Series]:
    """Levels with no price or no size are padding, and are left out."""
    prices, sizes = _lists(prices, rows, f"{side}_prices"), _lists(sizes, rows, f"{side}_sizes")
    counts, size_counts = (cells.list.len().fill_null(0).to_numpy().astype(np.int64) for cells in (prices, sizes))
    rows.reject(counts > MAX_ITEMS, "too_large", f"over {MAX_ITEMS:,} levels")
    rows.reject(counts != size_counts, "bad_book", f"{side} prices and sizes differ in number")
    fit = (counts == size_counts) & (counts > 0)
    counts = counts * fit
    book = np.repeat(np.arange(len(counts)), counts)
    price, size = (_levels(cells.filter(fit), book, rows, side, decimal) for cells in (prices, sizes))
    used = ~np.isnan(price) & ~np.isnan(size) & (size != 0)
    if cumulative:
        book, price, size = book[used], price[used], size[used]
        size = np.where(np.diff(book, prepend=-1) == 0, np.diff(size, prepend=0), size)
        used = size != 0
    if cumulative or not used.all():
        book, price, size = book[used], price[used], size[used]
        counts = np.bincount(book, minlength=len(counts))
    rows.reject(_any(size < 0, book, rows), "bad_size", f"a negative {side} size" + " at one level" * cumulative)
    better = price[1:] > price[:-1] if side == "bid" else price[1:] < price[:-1]
    rows.reject(_any(better & (book[1:] == book[:-1]), book[1:], rows), "bad_book", f"{side}s are not best first")
    every = np.ones(len(counts), bool)
    return {f"{side}_{name}": lists_of(pl.Series(v), counts, every) for name, v in (("prices", price), ("sizes", size))}


def _lists(cells: pl.Series, rows: Rows, name: str) -> pl.Series:
    if cells.dtype == pl.Array:
        return cells.arr.to_list()
    if cells.dtype != pl.List:  # A CSV cell such as [1.5, 1.4].
        [cells] = as_lists(Spans.of_text(values.names(cells)), [""], rows)
        rows.reject(cells.is_null(), "bad_book", f"{name} is not a list")
    return cells


def _levels(lists: pl.Series, book: Array, rows: Rows, side: str, decimal: str | None) -> Array:
    """All the numbers of some lists that are not empty; NaN where one is missing."""
    cells = lists.explode() if len(lists) else pl.Series(dtype=pl.Float64)
    numbers: Array = values.numbers(cells, decimal).to_numpy()
    if not (np.abs(numbers) < values.NO_VALUE).all():
        marked = values.no_value(pl.Series(numbers)).to_numpy()
        odd, numbers = ~(np.abs(numbers) <= MAX_NUMBER), np.where(marked, np.nan, numbers)
        odd &= cells.is_not_null().to_numpy()
        odd[odd] = ~values.missing(cells.filter(odd)).to_numpy()
        rows.reject(_any(odd, book, rows), "bad_number", f"a level of the {side}s is not a number")
    return numbers


def _any(flags: Array, book: Array, rows: Rows) -> Array:
    found = np.zeros(len(rows), bool)
    found[book[flags]] = True
    return found
