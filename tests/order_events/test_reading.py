import pytest

from monitor.formats import encode
from tests.formats.support import FILL, T, columns, decode, frame, read, reasons, written

BARE = {"time": T, "agent": "a"}


@pytest.mark.parametrize("write", ["write_csv", "write_parquet", "write_ndjson"])
def test_only_a_fill_needs_a_side_a_quantity_and_a_price(tmp_path, write):
    rows = [
        *(BARE | {"order_event": word} for word in ("new", " Amend", "CANCEL", "fill", None)),
        FILL | {"order_event": "reject", "side": "?", "quantity": -1, "original_order_id": "007"},
        {"time": T, "order_event": "new"},
        FILL,
    ]
    getattr(frame(rows), write)(tmp_path / "a")
    batch = read(tmp_path / "a")
    assert columns(batch, "order_event", "side", "quantity", "original_order_id")[:4] == [
        *((word, None, None, None) for word in ("new", "amend", "cancel")),
        ("reject", None, None, "007"),
    ]
    assert (len(batch.events), reasons(batch)) == (5, ["missing_field"] * 3)
    messages = [text.encode() for text in encode(batch.events, "fills")]
    assert decode(messages).events.drop("message").equals(batch.events)


def test_a_file_of_messages_needs_no_such_columns(tmp_path):
    assert len(read(written(tmp_path / "a", f"time,agent,order_event\n{T},a,cancel")).events) == 1


@pytest.mark.parametrize("content", ["cancelled", 3, True, {"kind": "new"}, ["new"]])
@pytest.mark.parametrize("write", ["write_parquet", "write_ndjson"])
def test_other_content_under_the_name_leaves_a_row_a_fill(tmp_path, write, content):
    getattr(frame([FILL | {"order_event": content, "original_order_id": content}]), write)(tmp_path / "a")
    events = read(tmp_path / "a").events
    assert len(events) == 1
    assert "order_event" not in events or events["order_event"].to_list() == [None]


def test_a_mapped_column_must_hold_our_words():
    batch = decode(
        [FILL | {"type": word} for word in ("new", "expired", "")], fills={"columns": {"order_event": "type"}}
    )
    assert (columns(batch, "order_event"), reasons(batch)) == ([("new",), (None,)], ["bad_flag"])


def test_a_new_order_in_one_file_is_no_copy_of_its_fill_in_another(tmp_path):
    for name, rows in (("a", [FILL | {"order_event": "new"}]), ("b", [FILL])):
        frame(rows).write_csv(tmp_path / name)
    assert len(read([tmp_path / "a", tmp_path / "b"]).events) == 2


@pytest.mark.parametrize(("event", "name"), [("fill", "trade_id"), ("new", "order_id")])
@pytest.mark.parametrize(("second", "kept"), [("1", 2), ("2", 3)])
def test_a_reject_without_ids_does_not_make_copies_of_other_events(tmp_path, event, name, second, kept):
    row, reject = FILL | {"order_event": event}, BARE | {"time": T - 1, "order_event": "reject"}
    frame([reject, row | {name: "1"}]).write_csv(tmp_path / "a")
    frame([row | {name: second}]).write_csv(tmp_path / "b")
    assert len(read([tmp_path / "a", tmp_path / "b"]).events) == kept
