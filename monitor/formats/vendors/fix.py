"""A FIX drop copy: execution reports of 4.2 or 4.4, as raw messages or lines of a log."""

import re

import numpy as np
import polars as pl

from monitor.events import Batch
from monitor.formats.mapping.events import own_events
from monitor.formats.parsing import fix_tags
from monitor.formats.parsing.spans import Spans
from monitor.formats.parsing.strings import texts
from monitor.formats.rows import Rows
from monitor.settings.input import FillMapping, FixSettings

SIGNATURE = re.compile(rb"8=FIXT?\.\d\.\d")
SOH, _START = "\x01", "\x02"
_STAND_INS = ["^A", "<SOH>", "[SOH]", "\\x01", "\\001", "\\u0001", "\u2401", "^", ";"]
_TAGS = {
    **{"type": 35, "checksum": 10, "exec_type": 150, "exec_trans_type": 20, "status": 39},
    **{"transact_time": 60, "orig_sending_time": 122, "sending_time": 52, "poss_dup": 43, "poss_resend": 97},
    **{"side": 54, "quantity": 32, "price": 31, "order_quantity": 38, "security_id": 48},
    **{"trade_id": 17, "order_id": 37, "client_order_id": 11, "aggressor": 1057, "liquidity": 851, "multileg": 442},
    "counterparty": 375,
}
# Besides plain buys and sells: buy minus, sell plus, sell short and sell short exempt.
_MAPPING = FillMapping(buy=["1", "3"], sell=["2", "4", "5", "6"])
# Added liquidity, removed it, was routed out to take it elsewhere, met in an auction.
_LIQUIDITY = {"1": "false", "2": "true", "3": "true", "4": "false"}
_UNMARKED = {"reject": None, "aggressive": "true", "passive": "false"}


def decode(records: Spans, rows: Rows, settings: FixSettings, is_log: bool) -> Batch:
    """A log has other lines between its messages; on a topic, anything else is a fault."""
    fields = _fields(_messages(records, rows, is_log), settings)
    kind, correction = pl.col("exec_type"), pl.col("exec_trans_type").fill_null("0")
    rules = fields.select(
        not_execution_report=pl.col("type") != "8",
        cancel=(kind == "H") | (correction == "1"),
        correction=(kind == "G") | (correction == "2"),
        not_fill=~pl.coalesce(kind, "status").is_in(["1", "2", "F"]) | (correction == "3"),
        multileg_summary=pl.col("multileg") == "3",  # Its legs are reported too.
    )
    rows.skip(rules["not_execution_report"], "not_execution_report")
    rows.reject(fields["type"].is_null() | fields["checksum"].is_null(), "malformed", "cut short: no tag 35 or 10")
    for rule in rules:
        rows.skip(rule, rule.name)
    fills = fields.with_columns(_ours(settings))
    _reject_incomplete(fills, rows, settings)
    names = ["time", "agent", "instrument", "side", "quantity", "price", "aggressor", "order_id", "trade_id"]
    names += [name for name in ("order_quantity", "counterparty") if fills[name].count()]
    return own_events({name: fills[name] for name in names}, rows, "fills", _MAPPING)


def _messages(records: Spans, rows: Rows, is_log: bool) -> pl.Series:
    """A row for each message, from its first separator on. A record may hold several."""
    text = texts([records])[0].cells
    parts = text.fill_null("").str.replace_all(rf"(?-u:\b){SIGNATURE.pattern.decode()}", _START).str.split(_START)
    counts = parts.list.len().to_numpy().astype(np.int64) - 1
    if is_log:
        rows.skip((counts == 0) & ~text.str.contains("35=8", literal=True).fill_null(False).to_numpy(), "log_line")
    rows.reject(counts == 0, "malformed", "not a FIX message: no 8=FIX")
    rows.become(np.repeat(np.arange(len(counts)), counts))
    messages = parts.filter(counts > 0).list.slice(1).explode() if counts.any() else text.clear()
    if messages.str.starts_with(SOH).all():
        return messages
    message = pl.first()
    barred = message.str.replace_all(" | ", "|", literal=True).str.replace_all("|", SOH, literal=True)
    plain = pl.when(message.str.starts_with(SOH)).then(message).when(message.str.contains(r"^ ?\|")).then(barred)
    return messages.to_frame().select(plain.otherwise(message.str.replace_many(_STAND_INS, [SOH], leftmost=True)))[:, 0]


def _fields(messages: pl.Series, settings: FixSettings) -> pl.DataFrame:
    agent, is_party, role = _agent_tag(settings).partition("party:")
    tags = _TAGS | {"instrument": settings.instrument, "agent": fix_tags.PARTY if is_party else int(agent)}
    values = fix_tags.values_of(messages, tags.values(), int(role or 0))
    fields = pl.DataFrame({name: values[tag] for name, tag in tags.items()})
    contra_firm = fix_tags.values_of(messages, [fix_tags.PARTY], 17)[fix_tags.PARTY]
    return fields.with_columns(pl.col("counterparty").fill_null(contra_firm))


def _agent_tag(settings: FixSettings) -> str:
    return {"account": "1", "counterparty": "56"}.get(settings.agent, settings.agent)


def _ours(settings: FixSettings) -> list[pl.Expr]:
    # A resend keeps its first time, by which the engine knows it; its sending time is a new one.
    resent = (pl.col("poss_dup") == "Y") | (pl.col("poss_resend") == "Y")
    sent = pl.when(~resent.fill_null(False)).then("sending_time")
    liquidity = pl.col("liquidity").replace_strict(_LIQUIDITY, default=None, return_dtype=pl.String)
    return [
        pl.coalesce("transact_time", "orig_sending_time", sent).alias("time"),
        pl.coalesce("aggressor", liquidity, pl.lit(_UNMARKED[settings.unmarked], pl.String)),
        pl.coalesce(pl.col("instrument").replace("[N/A]", None), "security_id"),
        pl.coalesce(pl.col("order_id").replace("NONE", None), "client_order_id"),
    ]


def _reject_incomplete(fills: pl.DataFrame, rows: Rows, settings: FixSettings) -> None:
    no_agent, unmarked = fills["agent"].is_null(), fills["aggressor"].is_null()
    tag = _agent_tag(settings).replace("party:", "448 with 452=")
    who = f"no agent in tag {tag}: set input.fix.agent to account, counterparty, party:ROLE or a tag"
    which = "no aggressor in tag 1057 or 851: set input.fix.unmarked to aggressive or passive"
    rows.reject(no_agent & unmarked, "no_aggressor", f"{which}; and {who}")
    rows.reject(no_agent, "missing_field", who)
    rows.reject(unmarked, "no_aggressor", which)
    rows.reject(fills["time"].is_null(), "missing_field", "no time in tag 60, 122 or (unless it is a resend) 52")
    for name in ("side", "quantity", "price"):
        rows.reject(fills[name].is_null(), "missing_field", f"no {name} in tag {_TAGS[name]}")
