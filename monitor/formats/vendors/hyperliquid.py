"""Hyperliquid: a node's fills, trades and order statuses, and the websocket's channels of those, books and quotes."""

import re

import numpy as np
import polars as pl

from monitor.arrays import Array
from monitor.events import Batch, Kind
from monitor.formats.mapping.events import Cells, to_events
from monitor.formats.mapping.wanted import consulted
from monitor.formats.parsing import json_values as json
from monitor.formats.parsing.spans import Spans
from monitor.formats.parsing.stamps import without_stamps
from monitor.formats.rows import Rows
from monitor.formats.vendors import hyperliquid_statuses as statuses
from monitor.formats.vendors.settings import require_consulted
from monitor.settings.input import Mapping

SIGNATURE = re.compile(
    rb'"block_number"|"channel": ?"(trades|l2Book|bbo|userFills|subscriptionResponse)"|"(px|limitPx)": ?"'
)
_BOOKS = ["l2Book", "fastBook"]
_CHANNELS = {
    "fills": ["trades", "userFills", "userTwapSliceFills", "orderUpdates"],
    "quotes": ["bbo", *_BOOKS],
    "books": _BOOKS,
}
# Any other direction is the venue's doing: deleveraging, settlement, dust conversion, netting of vaults, and so on.
_CHOSEN = ["Open Long", "Open Short", "Close Long", "Close Short", "Long > Short", "Short > Long", "Buy", "Sell"]
_PLAIN = ("time", "coin", "side", "px", "sz", "crossed", "oid", "tid", "hash", "user", "closedPnl")
_DIRECTIONS = ("dir", "trade_dir_override")
_LIQUIDATION = ("liquidation.liquidatedUser", "liquidation.method")
_PARTIES = ("users[0]", "users[1]", "side_info[0].user", "side_info[1].user", "side_info[0].oid", "side_info[1].oid")


def decode(records: Spans, rows: Rows, kind: Kind, mapping: Mapping) -> Batch:
    payload = _payload(without_stamps(records)[0], rows, kind)
    cells = Cells((_fills(payload, rows, mapping) if kind == "fills" else _market(payload, rows, kind)).items())
    require_consulted(cells, "hyperliquid", kind, mapping)
    return to_events(cells, rows, kind, mapping)


def _payload(records: Spans, rows: Rows, kind: Kind) -> Spans:
    """What a message carries, inside a block, a websocket message or the archive's copy of one."""
    paths = ["events", "channel", "data", "raw.channel", "raw.data"]
    found = json.every(records.only(~records.start_with(b"[")), paths, rows)
    channel = json.as_text({"": found["channel"].otherwise(found["raw.channel"])})[""]
    rows.skip(~channel.is_in(_CHANNELS[kind]), "other_channel")
    rows.skip(found["events"].present & (kind != "fills"), "other_channel")
    return found["events"].otherwise(found["data"]).otherwise(found["raw.data"]).otherwise(records).only(~rows.out)


def _fills(payload: Spans, rows: Rows, mapping: Mapping) -> dict[str, pl.Series]:
    own = json.every(payload.only(payload.start_with(b"{")), ["user", "fills", "twapSliceFills"])
    payload = own["fills"].otherwise(own["twapSliceFills"]).otherwise(payload)
    # A node's [user, fill] is one entry, where any other array is a list of them.
    inside = Spans(payload.data, payload.starts + payload.present, payload.ends).trimmed()
    entries, parents = json.spread(payload, rows, whole=payload.start_with(b"[") & inside.start_with(b'"'))
    pairs = entries.start_with(b"[")
    pair = json.every(entries.only(pairs), ["[0]", "[1]"])
    if b'"twapId"' in entries.data and b'"fill"' in entries.data:  # A slice wraps its fill.
        entries = json.every(entries.only(~pairs), ["fill"])["fill"].otherwise(entries)
    of_statuses = statuses.PATHS if b'"limitPx"' in entries.data or "order_event" in consulted(mapping) else ()
    paths = [*_PLAIN, *_DIRECTIONS, *_LIQUIDATION, *_PARTIES, *of_statuses]
    found = json.every(pair["[1]"].otherwise(entries), paths, rows)
    found["user"] = pair["[0]"].otherwise(found["user"]).otherwise(own["user"][parents])
    fills = pl.DataFrame(json.as_text(found, rows))
    trades = (found["users[0]"].present | found["side_info[0].user"].present) & ~rows.out
    fills = _both_sides(fills, trades, rows)
    fills = _with_causes(fills).with_columns(counterparty=_counterparty(pl.Series(rows.record)))
    rows.skip(fills["automatic"], "automatic")
    if of_statuses:
        fills = statuses.as_messages(fills, rows, mapping)
    unknown = fills["crossed"].is_null() & (fills["order_event"].is_null() if of_statuses else True)
    rows.reject(unknown, "missing_field", "not a fill with crossed, a trade with users or an order's status")
    names = {"agent": "user", "instrument": "coin", "quantity": "sz", "price": "px", "aggressor": "crossed"}
    names |= {"time": "time", "side": "side", "order_id": "oid", "trade_id": "tid", "realized_pnl": "closedPnl"}
    derived = fills.select("counterparty", "liquidation", *["order_event"] * bool(of_statuses))
    return {ours: fills[theirs] for ours, theirs in names.items()} | derived.to_dict()


def _with_causes(fills: pl.DataFrame) -> pl.DataFrame:
    """Adds whether each fill is that of a liquidated party, and whether it is some other doing of the venue's."""
    user, method = pl.col(_LIQUIDATION[0]).str.to_lowercase(), pl.col(_LIQUIDATION[1])
    direction, took = pl.concat_str(_DIRECTIONS, ignore_nulls=True), pl.col("crossed") == "true"
    named = direction.str.contains("(?i)liquidat")
    involved = named | method.is_not_null() | user.is_not_null()
    by_market = (method == "market").fill_null(False) | direction.str.contains("(?i)market")
    liquidated = involved & pl.coalesce(user == pl.col("user"), pl.when(by_market | pl.col("trade")).then(took), True)
    # The maker who met a liquidation's market order had chosen to be there. A backstop had not.
    unusual = ~pl.col("dir").is_in(_CHOSEN) | (pl.col("trade_dir_override") != "Na")
    automatic = pl.when(involved).then(~liquidated & (took | ~by_market)).otherwise(unusual)
    return fills.with_columns(liquidation=liquidated, automatic=automatic)


def _counterparty(records: pl.Series) -> pl.Expr:
    """A trade's two fills are neighbours in one message."""

    def neighbour(step: int) -> pl.Expr:
        same = [column == column.shift(step) for column in (pl.lit(records), pl.col("tid"), pl.col("coin"))]
        return pl.when(*same, pl.col("side") != pl.col("side").shift(step)).then(pl.col("user").shift(step))

    return pl.coalesce("other", neighbour(1), neighbour(-1))


def _both_sides(entries: pl.DataFrame, trades: Array, rows: Rows) -> pl.DataFrame:
    """A trade names its buyer, its seller and the taker's side. It becomes their two fills."""
    parents = np.repeat(np.arange(len(entries)), 1 + trades)
    rows.become(parents)
    entries = entries[parents].with_columns(trade=trades[parents], seller=np.diff(parents, prepend=-1) == 0)

    def of_party(path: str, own: int = 0) -> pl.Expr:
        return pl.when("seller").then(path.format(1 - own)).otherwise(path.format(own))

    side = pl.when("seller").then(pl.lit("A")).otherwise(pl.lit("B"))
    traded = pl.col("trade") & pl.col("side").is_in(["A", "B"])
    return entries.with_columns(
        user=pl.coalesce(of_party("users[{}]"), of_party("side_info[{}].user"), "user").str.to_lowercase(),
        other=pl.coalesce(of_party("users[{}]", 1), of_party("side_info[{}].user", 1)).str.to_lowercase(),
        crossed=pl.when("trade").then((side == pl.col("side")).cast(pl.String)).otherwise("crossed"),
        side=pl.when(traded).then(side).otherwise("side"),
        # The websocket has no order ids; one transaction's trades share its hash.
        oid=pl.coalesce("oid", of_party("side_info[{}].oid"), "hash"),
        tid=pl.coalesce(pl.col("tid").replace("0", None), pl.concat_str(_PARTIES[-2:], separator="-")),
    )


def _market(payload: Spans, rows: Rows, kind: Kind) -> dict[str, pl.Series]:
    found = json.every(payload, ["time", "coin", "levels[0]", "levels[1]", "bbo[0]", "bbo[1]"], rows)
    cells = json.as_text({"time": found["time"], "instrument": found["coin"]}, rows)
    for index, side in enumerate(("bid", "ask")):
        levels = found[f"levels[{index}]"]
        if kind == "books":
            cells[f"{side}_prices"], cells[f"{side}_sizes"] = json.as_lists(levels, ["px", "sz"], rows)
        else:
            best = json.every(found[f"bbo[{index}]"].otherwise(json.item(levels, 0)), ["px", "sz"])
            cells |= json.as_text({side: best["px"], f"{side}_size": best["sz"]}, rows)
    return cells
