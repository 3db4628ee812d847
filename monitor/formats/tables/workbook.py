"""Excel workbooks. A sheet becomes CSV text, since people lay out both alike: a title, a header, empty rows."""

import io
import zipfile
from pathlib import Path

import fastexcel
import polars as pl

from monitor.errors import MonitorError
from monitor.formats.limits import FREE_BYTES, MAX_EXPANSION
from monitor.formats.sources import Source

_NO_DATE = r"^1899-12-3[01] "  # A time of day is a time on Excel's day zero.


def sheets(source: Source, path: Path, decimal: str | None) -> dict[str, bytes]:
    """Those that are not empty, with a line for each row."""
    with source.blamed(fastexcel.FastExcelError):
        with zipfile.ZipFile(path) as archive:
            if sum(info.file_size for info in archive.infolist()) > FREE_BYTES + MAX_EXPANSION * source.size:
                raise MonitorError(f"{source.name}: expands over {MAX_EXPANSION} times; if it is real, save it as CSV")
        texts, numbers = (_cells(path.read_bytes(), dtype) for dtype in ("string", "float"))
    source.done = source.size
    return {name: _as_csv(text, numbers[name], decimal) for name, text in texts.items() if len(text)}


def _cells(workbook: bytes, dtype: str) -> dict[str, pl.DataFrame]:
    return pl.read_excel(
        io.BytesIO(workbook),
        sheet_id=0,
        has_header=False,
        read_options={"dtypes": dtype, "skip_rows": 0},
        drop_empty_rows=False,
        drop_empty_cols=False,
        raise_if_empty=False,
    )


def _as_csv(texts: pl.DataFrame, numbers: pl.DataFrame, decimal: str | None) -> bytes:
    columns = []
    for text, number in zip(texts, numbers, strict=True):
        # As text, a number is cut at nine decimals. As a number, an id would lose its leading zeros.
        written = text.cast(pl.Float64, strict=False)
        cells = number.cast(pl.String).zip_with((written != number).fill_null(False), text)
        if decimal == ",":
            cells = cells.str.replace(".", ",", literal=True).zip_with(written.is_not_null(), cells)
        elif decimal is None:  # Text cells may have decimal commas, beside which 1.234 would pass for a thousand.
            cells = cells.str.replace(r"^(-?\d{1,3}\.\d{3})$", "${1}0").zip_with(number.is_not_null(), cells)
        columns.append(cells.alias(text.name).str.replace(_NO_DATE, "").str.replace_all(r"[\r\n]+", " "))
    return pl.DataFrame(columns).write_csv(include_header=False).encode()
