"""A notice at the message that takes a session's order-to-trade ratio past a limit."""

from collections.abc import Iterator

from monitor.behavior.intake import Taken
from monitor.behavior.sessions import ORDERS, Counted, Sessions
from monitor.notices.writer import Notice, NoticeWriter
from monitor.settings.config import Config


def ratio_notices(taken: Taken, counted: Counted, sessions: Sessions, config: Config) -> Iterator[Notice]:
    if not len(counted.rows):
        return
    writer, settings = NoticeWriter(config), config.notices.order_to_trade
    table = sessions.table(taken.fills.slot[counted.rows], counted.sessions).with_columns(orders=ORDERS)
    times, onsets = taken.fills.time[counted.rows].tolist(), counted.sessions["began"].tolist()
    for row, time, began in zip(table.iter_rows(named=True), times, onsets, strict=True):
        agent, instrument, orders = row["agent"], row["instrument"], row["orders"]
        summary = f"By {writer.moment(time)}, agent {agent} had sent {orders:,} orders that day"
        summary += f" in {instrument}" * bool(instrument)
        if fills := row["fills"]:
            by_number = settings.limit and row["order_to_trade"] > settings.limit
            way, limit = ("number", settings.limit) if by_number else ("volume", settings.volume_limit)
            summary += f" for {fills:,} fill{'s' * (fills > 1)}, past the order-to-trade limit of {limit:,g} by {way}."
        else:
            summary += " without a fill, past the order-to-trade limit."
        yield writer.notice("order_to_trade", agent, began, time, "medium", summary, instruments=[instrument])
