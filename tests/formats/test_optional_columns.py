"""`counterparty`, `liquidation` and `realized_pnl`, whose names a file may also use for something else."""

import pytest

from monitor.formats import encode
from tests.formats.support import FILL, T, columns, decode, frame, read, written

NAMES = ("counterparty", "liquidation", "realized_pnl")


@pytest.mark.parametrize("write", ["write_csv", "write_parquet", "write_ndjson"])
def test_they_are_read_from_files_and_come_back_from_messages(tmp_path, write):
    cells = [(" 007.0", "yes", "-1.5"), ("114.0", "0", "2"), ("x" * 300, "maker", "USD"), (None, None, "1e99")]
    getattr(frame([FILL | dict(zip(NAMES, row, strict=True)) for row in cells]), write)(tmp_path / "a")
    batch = read(tmp_path / "a")
    assert columns(batch, *NAMES) == [("007.0", True, -1.5), ("114", False, 2), *[(None, None, None)] * 2]
    messages = [text.encode() for text in encode(batch.events, "fills")]
    assert decode(messages).events.drop("message").equals(batch.events)


@pytest.mark.parametrize("write", ["write_parquet", "write_ndjson"])
def test_lists_and_objects_under_their_names_reject_nothing(tmp_path, write):
    row = FILL | {"counterparty": {"id": 1}, "liquidation": {"method": "market"}, "realized_pnl": [1], "notional": [2]}
    getattr(frame([row]), write)(tmp_path / "a")
    events = read(tmp_path / "a").events
    assert {cells.name for cells in events if cells.count()} == {*FILL, "instrument"}


def test_a_row_with_both_parties_gives_each_the_other(tmp_path):
    text = f"time,buyer,seller,side,quantity,price,liquidation,buyer_realized_pnl\n{T},01,02,sell,1,1,true,5"
    batch = read(written(tmp_path / "a", text), fills={"strip_zeros": "agent"})
    assert columns(batch, "agent", *NAMES) == [("1", "2", False, 5), ("2", "1", True, None)]
    assert columns(decode([FILL | {"buyer": "a", "seller": "b"}]), "agent", "counterparty") == [("a", "b")]
