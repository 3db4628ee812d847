import pytest

from monitor.errors import MonitorError
from monitor.formats.tally import Tally
from tests.formats.support import T, checked, columns, decode, reasons
from tests.formats.vendors.test_real_samples import counted
from tests.formats.vendors.test_vendors import MS, NODE, both_ways, report
from tests.order_events.test_open_orders import disorder_of, intake_of, take

ORDER = {"coin": "X", "side": "A", "limitPx": "2.5", "sz": "3", "origSz": "4", "oid": 5, "timestamp": 1}


def message(exec_type, **tags):
    return report(**{"t150": exec_type, "t32": 0, "t31": 0, "t1057": None, "t44": 2.5} | tags)


def status(word):
    return {"time": "2025-03-14T09:30:00.000461819", "user": "0xA", "hash": None, "status": word, "order": ORDER}


def test_fix_execution_reports_and_cancel_rejects():
    cancel_reject = report(t35=9, t39=0, **dict.fromkeys(("t150", "t55", "t54", "t38", "t32", "t31", "t17", "t1057")))
    messages = [message(0), report(), message(5, t151=8), message(5, t14=4), message(4, t14=3), message(4)]
    messages += [message(8, t37="NONE", t11="C", t54="?"), cancel_reject, message(0, t442=3)]
    others = [*map(message, "6AECDI"), message(0, t20=3), message(0, t442=2), message(8, t1=None)]
    batch = decode(messages + others, format="fix")
    assert columns(batch, "order_event", "order_id", "quantity") == [
        *[("new", "O", 10), (None, "O", 4), ("amend", "O", 8), ("amend", "O", 6), ("cancel", "O", 7)],
        *[("cancel", "O", None), ("reject", "C", 10), ("reject", "O", None), ("new", "O", 10)],
    ]
    assert (batch.skipped, reasons(batch)) == ({"not_fill": 7, "multileg_leg": 1, "unattributed": 1}, [])
    alone = decode([report()], format="fix").events.drop("message")
    assert "order_event" not in alone
    assert batch.events[1].select(alone.columns).equals(alone)


def test_a_fix_replace_changes_the_clients_id_and_a_resent_report_is_a_duplicate():
    ids = {"t37": None, "t17": 0}
    messages = [message(0, t11="A", **ids), message(5, t11="B", t41="A", **ids), message(4, t11="C", t41="B", **ids)]
    counts = take(intake_of()[0], decode([*messages, messages[1]], format="fix").events).counts
    assert (counts["messages"], counts["duplicates"], disorder_of(counts)) == (3, 1, {"changed_id": 1})


def test_messages_do_not_hide_that_no_fix_fill_can_be_read():
    (tally := Tally()).read(decode([message(0), message(4), message(0), report(t1057=None)], format="fix"))
    with pytest.raises(MonitorError, match=r"1 of 1 rows .*input\.fix\.unmarked"):
        tally.stop_if_mostly_rejected(at_end=True)


def test_hyperliquid_order_statuses(tmp_path):
    words = "open", "canceled", "marginCanceled", "scheduledCancel", "badAloPxRejected", "filled", "triggered"
    socket = {"channel": "orderUpdates", "data": [{"order": ORDER, "status": "open", "statusTimestamp": MS}]}
    batch = decode([{"events": list(map(status, words))}, ["0xa", NODE], socket], format="hyperliquid")
    assert columns(batch, "order_event", "quantity") == [("new", 4), *[("cancel", 3)] * 3, ("reject", 3), (None, 4)]
    assert set(columns(batch, "time", "agent", "instrument", "order_id", "price")) == {(T, "0xa", "X", "5", 2.5)}
    assert (batch.skipped, reasons(batch)) == ({"other_status": 2, "unattributed": 1}, [])
    own = both_ways(tmp_path, [socket], format="hyperliquid", fills={"agent": "me"})
    assert columns(own, "time", "agent", "order_event") == [(T, "me", "new")]


def test_the_hyperliquid_sample_reads_as_its_readme_says(real_data, tmp_path):
    path = real_data / "formats/hyperliquid/node_order_statuses_20260430.jsonl.gz"
    summary, error = checked(tmp_path, path)
    assert (error, summary["rows"], summary["agents"], summary["orders"]) == (None, 7769, 84, 0)
    assert summary["messages"] == {"new": 74, "amend": 0, "cancel": 67, "reject": 7627}
    assert (summary["used"], summary["skipped_by_rule"]) == (7768, {"other_status": 1})
    assert counted([path, path])["duplicates"] == 7768


def test_a_filter_on_the_event_also_reads_a_batch_of_fills_alone():
    settings = {"fills": {"drop": {"order_event": "reject"}}}
    for vendor, fill, reject in (("hyperliquid", ["0xa", NODE], status("rejected")), ("fix", report(), message(8))):
        assert [len(decode(each, format=vendor, **settings).events) for each in ([fill], [fill, reject])] == [1, 1]


def test_fix_orders_can_be_followed_by_the_clients_ids():
    messages = [message(0, t37=1, t11="A"), message(5, t37=2, t11="B", t41="A"), report(t37=2, t11="B")]
    events = decode(messages, format="fix", fills={"derive": {"order_id": '"11"', "original_order_id": '"41"'}}).events
    assert disorder_of(take(intake_of()[0], events).counts) == {"changed_id": 1}
