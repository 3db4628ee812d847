import base64
import json
import shutil
import struct
import zipfile
from datetime import UTC, date, datetime, time
from decimal import Decimal
from pathlib import Path

import deltalake
import polars as pl
import pyarrow as pa
import pyarrow.parquet as pq
import pytest
import xlsxwriter

from monitor.errors import MonitorError
from monitor.formats import read_files
from monitor.formats.sorting import joined
from monitor.settings.config import Config
from tests.formats.support import FILL, T, columns, frame, read, reasons, written

FILLS = frame([FILL | {"time": T + row, "price": row, "instrument": ["A B", "C/D"][row % 2]} for row in range(6)])
HOUR = 3600 * 10**9


def test_int96_is_utc_unless_the_mapping_gives_a_zone(tmp_path):
    when = datetime(2025, 3, 14, 9, 30, tzinfo=UTC)
    table = pa.Table.from_pylist([FILL | {"time": when, "trade": {"at": when}}])
    pq.write_table(table, tmp_path / "a", use_deprecated_int96_timestamps=True, store_schema=False)
    mappings = [({}, T), ({"columns": {"time": "trade.at"}}, T), ({"time_zone": "Asia/Tokyo"}, T - 9 * HOUR)]
    for mapping, expected in mappings:
        config = Config(time_zone="America/New_York", input={"fills": mapping})
        assert columns(joined(list(read_files([tmp_path / "a"], "fills", config))), "time") == [(expected,)]


def test_decimals_wider_than_polars_takes(tmp_path):
    wide, id_ = pa.decimal256(76, 18), 10**45 + 1
    table = FILLS.head(1).drop("price").to_arrow().append_column("price", pa.array([Decimal("1e-18")], wide))
    table = table.append_column("trade_id", pa.array([id_], pa.decimal256(76, 0)))
    pq.write_table(table.append_column("fees", pa.array([[Decimal(1)]], pa.list_(wide))), tmp_path / "a")
    assert columns(read(tmp_path / "a"), "price", "trade_id") == [(1e-18, str(id_))]


def test_a_delta_table_is_read_by_its_log_however_it_is_named(tmp_path):
    table = tmp_path / "lake" / "fills"
    for part in FILLS[:3], FILLS[3:]:
        deltalake.write_deltalake(table, part, mode="append", partition_by=["instrument"])
    deltalake.DeltaTable(table).delete("price = 4")
    deltalake.DeltaTable(table).optimize.compact()
    for paths in table, tmp_path, table / "*" / "*.parquet", sorted(table.glob("*/*.parquet")):
        assert (
            columns(read(paths), "price", "instrument")
            == FILLS.filter(pl.col("price") != 4)["price", "instrument"].rows()
        )
    for file in table.glob("*/*.parquet"):
        file.unlink()
    with pytest.raises(MonitorError, match="which is not there"):
        read(written(table / "stray.parquet", "").parent)


def test_rows_that_a_deletion_vector_marks_are_gone(tmp_path):
    deltalake.write_deltalake(tmp_path, FILLS, configuration={"delta.enableDeletionVectors": "true"})
    actions = map(json.loads, (tmp_path / "_delta_log" / f"{0:020}.json").read_text().splitlines())
    [add] = [action["add"] for action in actions if "add" in action]
    # Delta's magic number, then one portable roaring bitmap with one container, which holds rows 1 and 4.
    bitmap = struct.pack("<IQIIIHHIHH", 1681511377, 1, 0, 12346, 1, 0, 1, 16, 1, 4)
    vector = {"storageType": "i", "pathOrInlineDv": base64.z85encode(bitmap).decode(), "sizeInBytes": len(bitmap)}
    changes = [{"remove": {"path": add["path"], "dataChange": True}}]
    changes += [{"add": add | {"deletionVector": vector | {"cardinality": 2}}}]
    written(tmp_path / "_delta_log" / f"{1:020}.json", "\n".join(map(json.dumps, changes)))
    assert read(tmp_path).events["price"].to_list() == [0, 2, 3, 5]


@pytest.mark.parametrize(
    ("marker", "name"),
    [("metadata/v1.metadata.json", "Iceberg"), (".hoodie/hoodie.properties", "Hudi"), ("_delta_log/a", "Delta log")],
)
def test_a_table_whose_log_cannot_be_read_is_refused_by_name(tmp_path, marker, name):
    written(tmp_path / "t" / marker, "{}")
    FILLS.write_parquet(tmp_path / "t" / "data" / "a.parquet", mkdir=True)
    for path in tmp_path, tmp_path / "t", tmp_path / "t" / "data", tmp_path / "t" / "data" / "*.parquet":
        with pytest.raises(MonitorError, match=name):
            read(path)
    with pytest.raises(MonitorError, match=f"{name.split()[0]}.*unpack it"):
        read(Path(shutil.make_archive(tmp_path / "zipped", "zip", tmp_path, "t")))


def workbook(path, **sheets):
    with xlsxwriter.Workbook(path) as book:
        spelled = {datetime: "dd/mm/yyyy hh:mm:ss", date: "mm/dd/yy", time: "hh:mm:ss"}
        formats = {kind: book.add_format({"num_format": pattern}) for kind, pattern in spelled.items()}
        for name, rows in sheets.items():
            sheet = book.add_worksheet(name)
            for row, cells in enumerate(rows):
                for column, cell in enumerate(cells):
                    sheet.write(row, column, cell, formats.get(type(cell)))
    return path


def test_a_workbook_with_its_dates_titles_and_sheets(tmp_path):
    when, header = datetime(2025, 3, 14, 9, 30, 0, 125_000), ["Time", "Agent", "Side", "Quantity", "Price"]
    march = [["Fills"], [], header, [when, "007", "buy", 2, 1.25e-10], [], [when, 386, "sell", "many", 1]]
    april = [["Date", *header], [date(2025, 3, 14), time(9, 30, 1), 386, "sell", -1234.5, "10.5"]]
    batch = read(workbook(tmp_path / "a.xlsx", Notes=[["by", "the", "desk"]], March=march, Empty=[], April=april))
    assert batch.events.drop("instrument").rows() == [
        (T + 125_000_000, "007", 1, 2, 1.25e-10),
        (T + 10**9, "386", -1, 1234.5, 10.5),
    ]
    assert (reasons(batch), batch.rejected["where"].item()) == (
        ["bad_number"],
        f"{tmp_path}/a.xlsx, sheet March, line 6",
    )


def test_a_workbooks_numbers_have_no_decimal_mark_to_set(tmp_path):
    path = workbook(tmp_path / "a.xlsx", A=[list(FILL), ["2025-03-14 09:30", "a", "buy", 1.234, "10,5"]])
    assert columns(read(path, fills={"decimal": ","}), "quantity", "price") == [(1.234, 10.5)]


def test_a_workbook_that_lacks_the_columns_or_is_damaged(tmp_path):
    with pytest.raises(MonitorError, match="sheet B: no column for price"):
        read(workbook(tmp_path / "a.xlsx", A=[["x", "y", "z"]], B=[list(FILL)[:4]]))
    with zipfile.ZipFile(tmp_path / "b.xlsx", "w") as archive:
        archive.writestr("[Content_Types].xml", "<")
    with pytest.raises(MonitorError, match=r"b\.xlsx: cannot be read"):
        read(tmp_path / "b.xlsx")


def test_a_workbooks_number_is_not_read_by_the_decimal_comma_of_its_texts(tmp_path):
    rows = [["2025-03-14 09:30", "a", "buy", *cells] for cells in [(1.234, "10,5"), (2, "11,5"), (2, "12,5")]]
    batch = read(workbook(tmp_path / "a.xlsx", A=[list(FILL), *rows]))
    assert (columns(batch, "quantity", "price"), reasons(batch)) == ([(2, 11.5), (2, 12.5)], ["bad_number"])
