"""What the tags of a FIX report mean: which order event it is, and that event's columns."""

import polars as pl

from monitor.formats.parsing.fix_tags import PARTY
from monitor.settings.input import FillMapping, FixSettings

PARTY_ROLE = 452
UNMARKED = {"reject": None, "aggressive": "true", "passive": "false"}
_TAGS = {
    **{"type": 35, "checksum": 10, "sender": 49, "target": 56, "exec_type": 150, "exec_trans_type": 20, "status": 39},
    **{"transact_time": 60, "orig_sending_time": 122, "sending_time": 52, "poss_dup": 43, "poss_resend": 97},
    **{"side": 54, "quantity": 32, "price": 31, "order_quantity": 38, "counterparty": 375, "role": PARTY_ROLE},
    **{"symbol": 55, "security_id": 48, "description": 107, "security_type": 167},
    **{"maturity": 200, "put_or_call": 201, "strike": 202, "maturity_day": 205, "maturity_date": 541},
    **{"trade_id": 17, "order_id": 37, "client_order_id": 11, "aggressor": 1057, "liquidity": 851, "multileg": 442},
    **{"report_trans_type": 487, "report_type": 856, "report_id": 571, "venue_trade_id": 1003},
    **{"original_order_id": 41, "limit_price": 44, "left": 151, "filled": 14},
    **{"sides": 552, "side_quantity": 1009, "side_liquidity": 1444},
    **{"fills": 1362, "fill_id": 1363, "fill_price": 1364, "fill_quantity": 1365, "fill_liquidity": 1443},
}
OF_A_SIDE = (
    *("agent", "counterparty", "side", "side_quantity", "order_id", "client_order_id", "order_quantity"),
    *("aggressor", "liquidity", "side_liquidity", "own_liquidity"),
)
OF_A_FILL = ("fill_id", "fill_price", "fill_quantity", "fill_liquidity")
# Pending states, expiry and restatements are not the agent's messages.
_MESSAGES = {"0": "new", "5": "amend", "4": "cancel", "8": "reject"}
# Besides plain buys and sells: buy minus, sell plus, sell short, sell short exempt and sell undisclosed.
_SIDES = dict.fromkeys("13", "buy") | dict.fromkeys("2456H", "sell")
# Aggressive: removed liquidity (2, 8), routed out (3), or triggered and executed at once (5 to 7).
# Passive: added liquidity (1), neither (0), or met in an auction (4, 9).
_LIQUIDITY = dict.fromkeys("235678", "true") | dict.fromkeys("0149", "false")
_CONTRACT = r"^[A-Z0-9]{1,5}[FGHJKMNQUVXZ]\d\d?($|[- :])"  # A product, a month's letter and a year: ESH5.
_DATED = r"^.{3,}\d|^.[FGHJKMNQUVXZ]\d"  # A product's own code has a digit only in its first three places.


def tags(settings: FixSettings) -> dict[str, int]:
    agent = PARTY if settings.agent.startswith("party:") else int(agent_tag(settings))
    own_liquidity = settings.liquidity.tag if settings.liquidity else _TAGS["liquidity"]
    return _TAGS | {"agent": agent, "instrument": settings.instrument or 55, "own_liquidity": own_liquidity}


def agent_tag(settings: FixSettings) -> str:
    return {"account": "1", "counterparty": "56"}.get(settings.agent, settings.agent)


def order_event() -> pl.Expr:
    """Null for a fill, and for what is neither that nor a message."""
    state = pl.coalesce("exec_type", "status").replace_strict(_MESSAGES, default=None, return_dtype=pl.String)
    is_news = pl.col("exec_trans_type").fill_null("0") == "0"
    return pl.when(pl.col("type") == "9").then(pl.lit("reject")).when(pl.col("type") == "8", is_news).then(state)


def of_messages() -> dict[str, pl.Expr]:
    """The columns that a message has otherwise than a fill, over those of `ours`."""
    total, filled = (pl.col(name).cast(pl.Float64, strict=False) for name in ("order_quantity", "filled"))
    event, rest = pl.col("order_event"), (total - filled).cast(pl.String)
    quantity = (
        pl.when(event == "amend")
        .then(pl.coalesce("left", rest, "order_quantity"))
        .when(event == "cancel")
        .then(rest)
        .otherwise("order_quantity")
    )
    # The venue's id outlasts a replace. The client's does not, so tag 41 matters only where that is the order's id.
    original = pl.when(pl.col("order_id") == pl.col("client_order_id")).then("original_order_id")
    own = {
        "quantity": quantity,
        "price": pl.col("limit_price"),
        "order_quantity": pl.lit(None),
        "aggressor": pl.lit(None),
    }
    columns = {name: pl.when(event.is_null()).then(name).otherwise(value) for name, value in own.items()}
    return columns | {"original_order_id": pl.when(event.is_not_null()).then(original)}


def skipping_rules(settings: FixSettings) -> dict[str, pl.Expr]:
    kind, correction = pl.col("exec_type"), pl.col("exec_trans_type").fill_null("0")
    is_capture = pl.col("type") == "AE"
    action, report = (pl.when(is_capture).then(name) for name in ("report_trans_type", "report_type"))
    state = pl.when(is_capture).then(kind.fill_null("F").replace("0", "F")).otherwise(pl.coalesce(kind, "status"))
    # A spread is reported twice: as a whole, and leg by leg. CME marks the aggressor on the whole alone.
    by_summary = _is_cme() if settings.multileg == "auto" else pl.lit(settings.multileg == "summary")
    is_message = pl.col("order_event").is_not_null()
    return {
        "not_execution_report": ~pl.col("type").is_in(["8", "9", "AE"]),
        "cancel": (kind == "H") | (correction == "1") | action.is_in([*"145C"]) | report.is_in([*"67"]),
        "correction": (kind == "G") | (correction == "2") | action.is_in([*"2R"]) | report.is_in([*"45"]),
        "not_fill": (~state.is_in([*"12F"]) & ~is_message)
        | (correction == "3")
        | (action == "3")
        | report.is_in([*"13"]),
        "multileg_summary": (pl.col("multileg") == "3") & ~by_summary & ~is_message,
        "multileg_leg": (pl.col("multileg") == "2") & (by_summary | is_message),
    }


def ours(settings: FixSettings, mapping: FillMapping) -> dict[str, pl.Expr]:
    # A resend keeps its first time, by which the engine knows it; its sending time is a new one.
    resent = (pl.col("poss_dup") == "Y") | (pl.col("poss_resend") == "Y")
    sent = pl.when(~resent.fill_null(False)).then("sending_time")
    is_listed = pl.col("fill_quantity").is_not_null() & (pl.col("group").is_not_null() | pl.col("quantity").is_null())
    trade_id = pl.coalesce("trade_id", "venue_trade_id", "report_id")
    listed_id = pl.concat_str(trade_id, pl.coalesce("fill_id", pl.col("entry").cast(pl.String)), separator="/")
    return {
        "time": pl.coalesce("transact_time", "orig_sending_time", sent),
        "instrument": _instrument(settings),
        "side": _side(mapping),
        "quantity": pl.when(is_listed).then("fill_quantity").otherwise(pl.coalesce("side_quantity", "quantity")),
        "price": pl.coalesce(pl.when(is_listed).then("fill_price"), "price"),
        "aggressor": _aggressor(settings),
        "order_id": pl.coalesce(pl.col("order_id").replace("NONE", None), "client_order_id"),
        "trade_id": pl.when(is_listed).then(pl.coalesce(listed_id, "fill_id")).otherwise(trade_id),
    }


def _side(mapping: FillMapping) -> pl.Expr:
    """Any other code is shown with its tag, lest B (as defined) or A (cross short exempt) pass for a word."""
    side, listed = pl.col("side"), dict.fromkeys(mapping.buy, "buy") | dict.fromkeys(mapping.sell, "sell")
    unknown = pl.when(side.str.len_bytes() == 1).then("54=" + side).otherwise(side)
    return pl.coalesce(_meant("side", _SIDES | listed), unknown)


def _aggressor(settings: FixSettings) -> pl.Expr:
    own = settings.liquidity
    codes = dict.fromkeys(own.aggressive, "true") | dict.fromkeys(own.passive, "false") if own else {}
    of_entry = [_meant(name, _LIQUIDITY) for name in ("fill_liquidity", "side_liquidity")]
    venues = [_meant("own_liquidity", codes)] if codes else []
    return pl.coalesce(*venues, of_entry[0], "aggressor", of_entry[1], _meant("liquidity", _LIQUIDITY))


def _instrument(settings: FixSettings) -> pl.Expr:
    named = pl.coalesce(pl.col("instrument").replace("[N/A]", None), "security_id")
    if settings.instrument:
        return named
    expiry = pl.coalesce("maturity_date", pl.col("maturity") + pl.col("maturity_day").str.zfill(2).fill_null(""))
    is_derivative = (
        pl.col("security_type").is_in(["FUT", "OPT", "FOP", "OOF", "MLEG"]) | pl.col("maturity").is_not_null()
    )
    is_product = (_is_cme() | is_derivative) & ~pl.col("symbol").str.contains(_DATED)
    # A description with a digit may still be the product's, as E-mini S&P 500 is, so it comes last.
    code, dated = (
        pl.when(pl.col("description").str.contains(mark)).then("description") for mark in (_CONTRACT, _DATED)
    )
    terms = pl.concat_str("symbol", expiry, "put_or_call", "strike", separator=" ", ignore_nulls=True)
    contract = pl.coalesce(code, "security_id", pl.when(expiry.is_null()).then(dated), terms)
    return pl.when(is_product).then(contract).otherwise(named)


def _is_cme() -> pl.Expr:
    """By its drop copy's envelope, its name in the session, or its way of naming a contract beside the product."""
    by_name = pl.any_horizontal(pl.col("sender", "target").str.starts_with("CME"))
    by_contract = pl.col("description").str.contains(_CONTRACT) & ~pl.col("symbol").str.contains(_DATED)
    return (pl.col("wrapped") | by_name | by_contract).fill_null(False)


def _meant(name: str, meanings: dict[str, str]) -> pl.Expr:
    return pl.col(name).replace_strict(meanings, default=None, return_dtype=pl.String)
