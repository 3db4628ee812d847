"""A FIX drop copy: execution reports, cancel rejects and trade capture reports, as raw messages or lines of a log."""

import functools
import re

import numpy as np
import polars as pl

from monitor.events import Batch
from monitor.formats.mapping.events import Cells, skip_filtered, to_events
from monitor.formats.mapping.wanted import consulted
from monitor.formats.parsing import fix_groups, fix_tags
from monitor.formats.parsing.spans import Spans
from monitor.formats.parsing.strings import texts
from monitor.formats.rows import Rows
from monitor.formats.vendors import fix_meanings as meanings
from monitor.formats.vendors.settings import require_consulted
from monitor.settings.input import FillMapping, FixSettings, Mapping

SIGNATURE = re.compile(rb"8=FIXT?\.\d\.\d")
SOH, _START = "\x01", "\x02"
_STAND_INS = ["^A", "<SOH>", "[SOH]", "\\x01", "\\001", "\\u0001", "\u2401", "^", ";"]
_SIDES, _FILLS, _CONTRA_FIRM = "552", "1362", 17
_OPTIONAL = ("order_quantity", "counterparty", "order_event", "original_order_id")
_OURS = ("time", "agent", "instrument", "side", "quantity", "price", "aggressor", "order_id", "trade_id", *_OPTIONAL)


def decode(records: Spans, rows: Rows, settings: FixSettings, mapping: Mapping, is_log: bool) -> Batch:
    """A log has other lines between its messages; on a topic, anything else is a fault."""
    assert isinstance(mapping, FillMapping)
    messages = _messages(records, rows, is_log)
    own_tags = {column: int(column) for column in consulted(mapping) if re.fullmatch(r"[1-9]\d{0,5}", str(column))}
    tags = meanings.tags(settings) | {str(tag): tag for tag in own_tags.values()}
    fields = _fields(messages, tags, settings).with_columns(wrapped=messages.str.contains("</RTRF>", literal=True))
    fields = fields.with_columns(order_event=meanings.order_event())
    rules = fields.select(**meanings.skipping_rules(settings))
    rows.skip(rules["not_execution_report"], "not_execution_report")
    rows.reject(fields["type"].is_null() | fields["checksum"].is_null(), "malformed", "cut short: no tag 35 or 10")
    for rule in rules:
        rows.skip(rule, rule.name)
    fills = _by_entry(messages, fields, rows, tags, settings).with_columns(**meanings.ours(settings, mapping))
    fills = _with_other_sides(fills, rows)
    if unmarked := meanings.UNMARKED[settings.unmarked]:
        fills = fills.with_columns(pl.col("aggressor").fill_null(unmarked))
    is_message = fills["order_event"].is_not_null()
    if is_message.any():
        fills = fills.with_columns(**meanings.of_messages())
        # Reports of rejects often name no account. That must not stop the fills from being read.
        rows.skip(is_message & (_lacks(fills, "time", mapping) | _lacks(fills, "agent", mapping)), "unattributed")
    else:
        fills = fills.with_columns(original_order_id=None)
    cells: Cells = {name: fills[name] for name in _OURS} | {name: fills[str(tag)] for name, tag in own_tags.items()}
    require_consulted(cells, "fix", "fills", mapping)
    skip_filtered(cells, rows, mapping)
    _reject_incomplete(fills, rows.sparing(is_message.to_numpy()), settings, mapping)
    unused = [name for name in _OPTIONAL if not fills[name].count() and name not in consulted(mapping)]
    return to_events({name: column for name, column in cells.items() if name not in unused}, rows, "fills", mapping)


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


def _fields(messages: pl.Series, tags: dict[str, int], settings: FixSettings) -> pl.DataFrame:
    values = fix_tags.values_of(messages, tags.values(), int(settings.agent.partition("party:")[2] or 0))
    fields = pl.DataFrame({name: values[tag] for name, tag in tags.items()})
    if not values[meanings.PARTY_ROLE].count():
        return fields
    contra_firm = fix_tags.values_of(messages, [fix_tags.PARTY], _CONTRA_FIRM)[fix_tags.PARTY]
    return fields.with_columns(pl.col("counterparty").fill_null(contra_firm))


def _by_entry(
    messages: pl.Series, fields: pl.DataFrame, rows: Rows, tags: dict[str, int], settings: FixSettings
) -> pl.DataFrame:
    """A row for each side of a trade capture report, and for each fill in the group of an execution report."""
    fields = fields.with_columns(
        group=pl.when(pl.col("type") == "AE", pl.col("sides").cast(pl.Int32, strict=False) > 1)
        .then(pl.lit(_SIDES))
        .when(pl.col("fills").cast(pl.Int32, strict=False) > 1, pl.col("fill_quantity").is_not_null())
        .then(pl.lit(_FILLS)),
        entry=0,
    )
    groups = fields["group"].set(pl.Series(rows.out), None)
    if not groups.count():
        return fields
    parts, counts = fix_groups.entries(messages, groups)
    rows.become(parents := np.repeat(np.arange(len(counts)), counts))
    whole, own = fields[parents], _fields(parts, tags, settings)
    # What one side or fill says of itself must not pass to the next. Any other tag holds for the whole message.
    private = {_SIDES: meanings.OF_A_SIDE, _FILLS: meanings.OF_A_FILL}
    columns = []
    for cells in own:
        shared = ~whole["group"].is_in([group for group, names in private.items() if cells.name in names])
        columns.append(cells.fill_null(whole[cells.name]).zip_with(shared.fill_null(True), cells))
    return whole.with_columns(*columns, entry=np.arange(len(parents)) - (np.cumsum(counts) - counts)[parents])


def _with_other_sides(fills: pl.DataFrame, rows: Rows) -> pl.DataFrame:
    """A report's two sides are each other's counterparty, and one's flag tells the other's."""
    if not (two_sided := fills["group"] == _SIDES).any():
        return fills

    def other(name: str) -> pl.Expr:
        first, second = (pl.col("entry") == 0) & (pl.col("entry").shift(-1) == 1), pl.col("entry") == 1
        neighbour = pl.when(first).then(pl.col(name).shift(-1)).when(second).then(pl.col(name).shift())
        return pl.when(two_sided).then(neighbour)

    fills = fills.with_columns(
        pl.col("counterparty").fill_null(other("agent")),
        pl.col("aggressor").fill_null(pl.when(other("aggressor").is_in(["Y", "true"])).then(pl.lit("false"))),
        is_contra=pl.col("agent").is_null() & other("agent").is_not_null(),
    )
    rows.skip(fills["is_contra"], "other_side")
    return fills


def _lacks(fills: pl.DataFrame, name: str, mapping: FillMapping) -> pl.Series:
    return fills[name].is_null() & (name not in mapping.derive and not (name == "agent" and mapping.agent))


def _reject_incomplete(fills: pl.DataFrame, rows: Rows, settings: FixSettings, mapping: FillMapping) -> None:
    lacks = functools.partial(_lacks, fills, mapping=mapping)
    no_agent, unmarked = lacks("agent"), lacks("aggressor")
    tag = meanings.agent_tag(settings).replace("party:", "448 with 452=")
    who = f"no agent in tag {tag}: set input.fix.agent to account, counterparty, party:ROLE or a tag"
    which = "no aggressor in tag 1057 or 851: set input.fix.unmarked, or input.fix.liquidity to the venue's own tag"
    if settings.liquidity:
        why = f"tag {settings.liquidity.tag} is {{}}: list it under input.fix.liquidity, or set input.fix.unmarked"
        rows.reject(unmarked & fills["own_liquidity"].is_not_null(), "no_aggressor", why, fills["own_liquidity"])
    why = "a spread's leg has no aggressor in tag 1057 or 851: if its summary has, set input.fix.multileg to summary"
    rows.reject(unmarked & (fills["multileg"] == "2"), "no_aggressor", why)
    rows.reject(no_agent & unmarked, "no_aggressor", f"{which}; and {who}")
    rows.reject(no_agent, "missing_field", who)
    why = "tag 851 is {}, which tells no aggressor: set input.fix.unmarked or input.fix.liquidity"
    rows.reject(unmarked & fills["liquidity"].is_not_null(), "no_aggressor", why, fills["liquidity"])
    rows.reject(unmarked, "no_aggressor", which)
    rows.reject(lacks("time"), "missing_field", "no time in tag 60, 122 or (unless it is a resend) 52")
    for name in ("side", "quantity", "price"):
        rows.reject(lacks(name), "missing_field", f"no {name} in tag {meanings.tags(settings)[name]}")
