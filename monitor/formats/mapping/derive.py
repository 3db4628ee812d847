"""SQL expressions over a table's cells.

polars parses an expression and runs each of its operations. They are run one at a time, for two reasons: the cells of
CSV and JSON are text, which must be read as numbers just where an operation needs those; and an operation that fails
on one row must not fail the batch.
"""

import functools
import io
import itertools
import json
from collections.abc import Callable, Mapping
from dataclasses import dataclass
from typing import Any, NamedTuple

import numpy as np
import polars as pl

from monitor.arrays import Array
from monitor.errors import MonitorError
from monitor.formats.mapping import values

type _Tree = Any  # An expression, or a part of one, as polars writes it in JSON.
type _Conversion = Callable[[pl.Series], pl.Series]

_EXPRESSIONS = ("Column", "Function", "BinaryExpr", "Cast", "Ternary")
# polars would join or compare texts here, where SQL means numbers.
_NUMERIC = ("Plus", "Lt", "LtEq", "Gt", "GtEq", "MaxHorizontal", "MinHorizontal")
_ARITHMETIC = ("Plus", "Minus", "Mul", "Abs")


class Derived(NamedTuple):
    cells: pl.Series
    failed: Array
    """The rows on which the expression could not be worked out."""


@dataclass(frozen=True, eq=False)
class _Operation:
    name: str
    expression: pl.Expr  # over its operands, as the columns 0, 1...
    operands: list[_Operation | str]  # A column is its name.
    literals: str  # the JSON of its other arguments
    is_strict: bool


def columns_of(sql: str) -> list[str]:
    def leaves(node: _Operation | str) -> list[str]:
        return [node] if isinstance(node, str) else [name for operand in node.operands for name in leaves(operand)]

    return list(dict.fromkeys(leaves(_compiled(sql))))


def derived(setting: str, sql: str, cells: Mapping[str, pl.Series], rows: int, decimal: str | None) -> Derived:
    """What a cell is read as depends on the expression alone, and never on the other rows."""

    def run(node: _Operation | str) -> Derived:
        if isinstance(node, str):
            return Derived(_plain(cells[node]), np.zeros(rows, bool))
        return _apply(node, list(map(run, node.operands)), rows, decimal)

    try:
        result = run(_compiled(sql))
    except pl.exceptions.PolarsError as error:
        raise MonitorError(f"{setting} cannot be used: {str(error).splitlines()[0]}") from None
    if result.cells.dtype.is_nested():
        raise MonitorError(f"{setting} gives {result.cells.dtype}, not one value")
    return result


@functools.cache
def _compiled(sql: str) -> _Operation | str:
    return _compile(json.loads(pl.sql_expr(sql).meta.undo_aliases().meta.serialize(format="json")))


def _compile(tree: _Tree) -> _Operation | str:
    if path := _path(tree):
        return path
    operands: list[_Operation | str] = []
    [(variant, body)] = tree.items()
    name = _name(variant, body)

    def opened(part: _Tree) -> _Tree:
        if isinstance(part, list):
            return list(map(opened, part))
        if not isinstance(part, dict):
            return part
        # A constant divisor becomes a column too: polars would multiply by its inverse, which is not exact.
        is_operand = next(iter(part), "") in (*_EXPRESSIONS, *["Literal"] * (name == "Div"))
        if is_operand and (name == "Div" or '{"Column": ' in json.dumps(part)):
            operands.append(_compile(part))
            return {"Column": str(len(operands) - 1)}
        return {key: opened(inner) for key, inner in part.items()}

    text = json.dumps({variant: body if variant == "Literal" else opened(body)})
    lenient = text.replace('"options": "Strict"', '"options": "NonStrict"').replace('"strict": true', '"strict": false')
    expression = pl.Expr.deserialize(io.StringIO(lenient), format="json")
    return _Operation(name, expression, operands, text, is_strict=lenient != text)


def _name(variant: str, body: _Tree) -> str:
    """Such as Plus, Coalesce, or for a cast its type."""
    name = body.get("op") or body.get("function") or body.get("dtype") or variant if isinstance(body, dict) else variant
    while isinstance(name, dict):
        [(key, inner)] = list(name.items())[:1]
        name = inner if key in ("Sql", "Binary", "Literal", "Boolean") else key
    return str(name)


def _path(tree: _Tree) -> str | None:
    """A column's name. SQL's `trade.size` is a path, as in `columns`."""
    match tree:
        case {"Column": str(name)}:
            return name
        case {"Function": {"input": [inner], "function": {"StructExpr": {"FieldByName": field}}}} if _path(inner):
            return f"{_path(inner)}.{field}"
    return None


def _plain(cells: pl.Series) -> pl.Series:
    """A mark for no value must become a missing value before it is scaled or respelled into a plausible one."""
    if cells.dtype in (pl.Categorical, pl.Enum, pl.Binary, pl.Null):
        cells = values.as_strings(cells)
    if cells.dtype == pl.String:
        cells = cells.str.strip_chars_end("\0")
    elif not cells.dtype.is_numeric():
        return cells
    marked = values.no_value(cells.cast(pl.Float64, strict=False))
    if cells.dtype == pl.String:
        marked |= cells.eq_missing(values.NULL_MARK)
    return cells.set(marked, None) if marked.any() else cells


def _apply(operation: _Operation, operands: list[Derived], rows: int, decimal: str | None) -> Derived:
    given = [operand.cells for operand in operands]
    if operation.name in ("Div", "Mul"):  # polars would round the result to a few decimals.
        given = [cells.cast(pl.Float64) if cells.dtype.is_decimal() else cells for cells in given]
    if _chooses_by_row(operation):
        given = [(values.flags(given[0]) if given[0].dtype == pl.String else given[0]).cast(pl.Boolean), *given[1:]]
    read = list(map(_conversion(operation, tuple(cells.dtype for cells in given), decimal), given))
    faults = [operand.failed | _lost(operand.cells, cells) for operand, cells in zip(operands, read, strict=True)]
    result, failed = _evaluated(operation.expression, _frame(read), rows)
    if operation.name in _ARITHMETIC and result.dtype.is_integer() and all(c.dtype.is_integer() for c in read):
        result, failed = _unwrapped(operation.expression, read, rows)
    if operation.is_strict and read:
        failed |= _lost(read[0], result)
    elif operation.name.startswith("Float"):  # TRY_CAST
        faults = [operand.failed for operand in operands]
    if _chooses_by_row(operation):  # Only the branch taken counts.
        chosen = read[0].fill_null(False).to_numpy()
        branches = [chosen] * ('"truthy": {"Column"' in operation.literals) + [~chosen]
        faults[1:] = [fault & taken for fault, taken in zip(faults[1:], branches, strict=False)]
    return Derived(result, functools.reduce(np.logical_or, faults, failed))


def _chooses_by_row(operation: _Operation) -> bool:
    return operation.name == "Ternary" and '"predicate": {"Column"' in operation.literals


@functools.lru_cache(1000)
def _conversion(operation: _Operation, types: tuple[pl.DataType, ...], decimal: str | None) -> _Conversion:
    """To the first type that the operation takes: the operands as they are, as numbers, as flags, or as text."""
    name = operation.name

    def numbers(cells: pl.Series) -> pl.Series:
        return values.numbers(cells, decimal) if cells.dtype == pl.String else cells

    def integers(cells: pl.Series) -> pl.Series:
        return values.without_grouping(cells, decimal or ".") if cells.dtype == pl.String else cells

    def flags(cells: pl.Series) -> pl.Series:
        return values.flags(cells) if cells.dtype == pl.String else cells

    def texts(cells: pl.Series) -> pl.Series:
        return values.as_strings(cells) if cells.dtype.is_numeric() else cells

    is_text = '{"String": ' in operation.literals or any(
        isinstance(operand, _Operation) and operand.name == "String" for operand in operation.operands
    )
    # A choice between a number and a text is a text, in which polars writes a decimal point.
    is_mixed = decimal == "," and name in ("Ternary", "Coalesce") and any(dtype.is_numeric() for dtype in types)
    conversions: list[_Conversion] = [lambda cells: cells, numbers, flags, texts]
    if name.startswith(("Float", "Decimal")) or is_mixed or (name in _NUMERIC and not is_text):
        conversions.insert(0, numbers)
    elif name.startswith(("Int", "UInt")):  # A cast, which must keep every digit.
        conversions.insert(0, integers)
    elif name in ("And", "Or", "Not", "Boolean") or (
        name.startswith(("Eq", "NotEq")) and (pl.Boolean in types or '{"Boolean": ' in operation.literals)
    ):
        conversions.insert(0, flags)
    errors = []
    for nulls, convert in itertools.product((2, 0), conversions):  # Some operations, such as REPLACE, take no null.
        try:
            _frame([convert(pl.Series(dtype=dtype).clear(nulls)) for dtype in types]).select(operation.expression)
        except pl.exceptions.PolarsError as error:
            errors.append(error)
        else:
            return convert
    raise errors[0]


def _evaluated(expression: pl.Expr, operands: pl.DataFrame, rows: int) -> Derived:
    """Casts give null where they fail. Other failures are rare, and their rows are found by halving the batch."""
    try:
        result = operands.select(expression).to_series()
    except pl.exceptions.PolarsError:
        if rows <= 1:
            return Derived(operands.clear().select(expression).to_series().clear(rows), np.ones(rows, bool))
        halves = [_evaluated(expression, half, len(half)) for half in (operands[: rows // 2], operands[rows // 2 :])]
        return Derived(pl.concat(half.cells for half in halves), np.concatenate([half.failed for half in halves]))
    return Derived(result if operands.width else result.gather(np.zeros(rows, np.uint32)), np.zeros(rows, bool))


def _unwrapped(expression: pl.Expr, integers: list[pl.Series], rows: int) -> Derived:
    """polars keeps narrow and unsigned types, and wraps around. This has 64 bits and a sign, and fails beyond them."""
    exact, rough = (
        _evaluated(expression, _frame([cells.cast(dtype, strict=False) for cells in integers]), rows)
        for dtype in (pl.Int64, pl.Float64)
    )
    beyond = (rough.cells.abs() >= 2.0**63) | (exact.cells.is_null() & rough.cells.is_not_null())
    return Derived(exact.cells, exact.failed | beyond.fill_null(False).to_numpy())


def _frame(operands: list[pl.Series]) -> pl.DataFrame:
    return pl.DataFrame([cells.alias(str(number)) for number, cells in enumerate(operands)])


def _lost(given: pl.Series, read: pl.Series) -> Array:
    """The cells that held a value and could not be read."""
    lost = np.zeros(len(given), bool)
    if read.null_count() > given.null_count():
        rows = (read.is_null() & given.is_not_null()).arg_true()
        lost[rows.to_numpy()] = ~values.missing(given.gather(rows)).to_numpy()
    return lost
