import codecs
import difflib
import re
import zoneinfo
from typing import Annotated, Literal, Self, get_args

from pydantic import AfterValidator, BeforeValidator, Field, SecretStr, field_validator, model_validator

from monitor.settings.base import Duration, Section
from monitor.settings.secrets import Options

Format = Literal["table", "hyperliquid", "fix", "avro", "protobuf", "tardis", "lobster"]
Column = str | int

FILE = "{file}"
PARTIES = ("buyer", "seller")
TIME_COLUMNS = ("time", "date", "clock")
PARTY_COLUMNS = ("aggressor", "order_id", "order_quantity", "modified", "liquidation", "realized_pnl")
_TOP = ("bid", "ask", "bid_size", "ask_size")
COLUMNS = {
    "fills": (
        *(*TIME_COLUMNS, "agent", "instrument", "side", "quantity", "price", "notional", "trade_id"),
        *("counterparty", "order_event", "original_order_id", *PARTY_COLUMNS, *_TOP),
        *(*PARTIES, *(f"{party}_{name}" for party in PARTIES for name in PARTY_COLUMNS)),
    ),
    "quotes": (*TIME_COLUMNS, "instrument", *_TOP),
    "books": (*TIME_COLUMNS, "instrument", "bid_prices", "bid_sizes", "ask_prices", "ask_sizes"),
}


def _known_format(name: object) -> object:
    name = str(name).strip().lower()
    if name not in get_args(Format):
        choices = ", ".join(get_args(Format))
        raise ValueError(f"{name!r} is not a format: use one of {choices} (table reads Parquet, CSV and JSON Lines)")
    return name


def _known_encoding(name: str) -> str:
    try:
        "".encode(name)
    except LookupError:
        raise ValueError(f"{name!r} is not an encoding: use a name such as utf-8, cp1252 or utf-16") from None
    return codecs.lookup(name).name.removesuffix("-sig")


def _known_zone(name: str) -> str:
    try:
        zoneinfo.ZoneInfo(name)
    except KeyError, ValueError, OSError:
        raise ValueError(f"{name!r} is not a time zone: use a name such as America/Sao_Paulo") from None
    return name


def _listed(value: object) -> list[object]:
    if value is None:
        raise ValueError("has no value")
    return list(value) if isinstance(value, list | tuple) else [value]


def _row_expression(sql: object) -> str:
    import polars as pl

    if re.search(r"(?i)\bread_(csv|ipc|json|parquet)\b", str(sql)):  # polars would open the file as it parses.
        raise ValueError("may use one row's cells only, and read no file")
    try:
        meta = pl.sql_expr(str(sql)).meta
    except pl.exceptions.PolarsError as error:
        raise ValueError(f"not an SQL expression: {str(error).splitlines()[0]}") from None
    try:
        is_of_one_row = meta.is_row_separable()
    except pl.exceptions.PolarsError:  # With IN, polars cannot tell until it has the columns.
        is_of_one_row = not re.search(r'\{"(Agg|Over|Window)":|"Len"', meta.serialize(format="json"))
    if meta.has_multiple_outputs():
        raise ValueError("must name each of its columns")
    if not is_of_one_row:
        raise ValueError("may use one row's cells only, with no aggregate or window function")
    return str(sql)


Expression = Annotated[str, BeforeValidator(_row_expression)]
TimeZone = Annotated[str, AfterValidator(_known_zone)]
KnownFormat = Annotated[Format, BeforeValidator(_known_format)]
Words = Annotated[list[str], BeforeValidator(lambda value: [str(word) for word in _listed(value)])]


class Mapping(Section):
    """How a table's columns become ours. docs/formats.md has worked examples."""

    format: KnownFormat | None = None
    """This input's format, where it differs from `input.format`."""
    columns: dict[str, Annotated[list[Column], BeforeValidator(_listed), Field(min_length=1)]] = Field(
        default_factory=dict
    )
    """Ours: theirs. A name, a position from 0, a path (`trade.size`), a list to join, or `Bid_{level}_Price`."""
    instrument: str | None = None
    """The instrument of rows that name none."""
    rows: str | None = None
    """Where a JSON message keeps its row or its list of rows, such as `data`."""
    keep: dict[Column, Words] = Field(default_factory=dict)
    """Read only rows in which each of these columns has one of the values listed."""
    drop: dict[Column, Words] = Field(default_factory=dict)
    """Skip rows in which any of these columns has one of the values listed."""
    header: bool = True
    """Whether a CSV file has a header. Without one, give columns by position."""
    separator: str | None = Field(default=None, pattern=r"^[\t !#-~]$")
    """The CSV separator, if it is not a comma, semicolon, tab or bar."""
    comments: Words = Field(default_factory=list)
    """Lines that start with one of these, such as a trailer, are not rows."""
    decimal: Literal[".", ","] | None = None
    """The decimal mark. A CSV file's own numbers settle it, unless all are like 1,234."""
    base64_decimals: dict[str, Annotated[int, Field(ge=-38, le=38)]] = Field(default_factory=dict)
    """Their columns that hold Kafka Connect's decimals, as Debezium writes them in JSON, each with its scale."""
    strip_zeros: Words = Field(default_factory=list)
    """Those of our columns, such as `agent`, whose leading zeros are only padding."""
    time_unit: Literal["s", "ms", "us", "ns"] | None = None
    """The unit of numeric times. Epoch times show it by their size; a count since midnight in `clock` does not."""
    time_format: str | None = None
    """A strftime pattern, such as `%d/%m/%Y %H:%M:%S%.f`, for times that are neither ISO 8601 nor epoch."""
    date_order: Literal["day_first", "month_first"] | None = None
    """How to read 01/02/2025. A CSV file's own dates settle it if one has a day over 12."""
    time_zone: TimeZone | None = None
    """The zone of times that name none, if it is not the market's `time_zone`."""


class DerivingMapping(Mapping):
    derive: dict[str, Expression] = Field(default_factory=dict)
    """Ours: an SQL expression over their columns, such as `price: px / 1e9`. It takes the place of that column."""


def derivations(mapping: Mapping) -> dict[str, str]:
    return mapping.derive if isinstance(mapping, DerivingMapping) else {}


class FillMapping(DerivingMapping):
    """How a table's columns become fills."""

    agent: str | None = Field(default=None, coerce_numbers_to_str=True)
    """The agent of rows that name none. `{file}` stands for the file's name without its endings."""
    buy: Words = Field(default_factory=list)
    """Values of `side` that mean buy, besides the usual words in docs/formats.md."""
    sell: Words = Field(default_factory=list)
    """Values of `side` that mean sell, likewise."""
    aggressive: Words = Field(default_factory=list)
    """Values of `aggressor` that mean yes, besides true, yes, y, 1 and taker."""
    passive: Words = Field(default_factory=list)
    """Values of `aggressor` that mean no, besides false, no, n, 0 and maker."""


class QuoteMapping(DerivingMapping):
    """How a table's columns become quotes."""

    blank_is_unchanged: bool | None = None
    """Whether a blank bid or ask is the instrument's previous one. By default, only in MetaTrader's `<BID>`."""

    @property
    def carries_blanks(self) -> bool:
        is_metatrader = self.columns.get("bid") == ["<BID>"]
        return is_metatrader if self.blank_is_unchanged is None else self.blank_is_unchanged


class BookMapping(Mapping):
    """How a table's columns become books."""

    cumulative: bool = False
    """Whether each size includes those of the better levels."""
    every: Duration | None = None
    """Keep only an instrument's first book in each such interval, such as 1m. It applies to every format."""


class LiquidityTag(Section):
    """A venue's own FIX tag for who took liquidity."""

    tag: int = Field(ge=1, le=999_999)
    aggressive: Words = Field(default_factory=list)
    passive: Words = Field(default_factory=list)

    @model_validator(mode="after")
    def _tells_something(self) -> Self:
        if {*self.aggressive} & {*self.passive} or not (self.aggressive or self.passive):
            raise ValueError("list the tag's values under aggressive and passive, each once")
        return self


class FixSettings(Section):
    """How a FIX drop copy is read."""

    agent: str = Field("account", pattern=r"^(account|counterparty|party:\d{1,4}|\d{1,6})$", coerce_numbers_to_str=True)
    """`account` (tag 1), `party:ROLE` (448 where 452 is ROLE), `counterparty` (56), or any tag's number."""
    instrument: int | None = Field(None, ge=1, le=999_999)
    """The tag that names the instrument. By default 55, or 107 or 48 where 55 is only a derivative's product."""
    liquidity: LiquidityTag | None = None
    """A venue's own tag for the aggressor, such as `{tag: 9882, aggressive: [R], passive: [A]}`."""
    multileg: Literal["auto", "legs", "summary"] = "auto"
    """Which reports of a spread count. `auto` takes CME's summaries, and the legs of other venues."""
    unmarked: Literal["reject", "aggressive", "passive"] = "reject"
    """What a fill is when no tag says whether it was the aggressor."""


class RegistrySettings(Section):
    """The Schema Registry of Avro, Protobuf and JSON Schema topics."""

    url: str | None = None
    """Its address, such as https://registry.example.com:8081."""
    user_info: SecretStr | None = None
    """`user:password` for basic authentication. Prefer MONITOR_INPUT__REGISTRY__USER_INFO to a file."""
    ca_file: str | None = None
    """The certificate of a private authority that signed the registry's."""
    options: Options = Field(default_factory=dict)
    """Other settings of confluent-kafka's SchemaRegistryClient, such as `bearer.auth.token`."""


class InputSettings(Section):
    """How files and messages are read."""

    format: KnownFormat = "table"
    """table (Parquet, CSV, JSON), hyperliquid, fix, avro, protobuf, tardis or lobster. Any reads a plain table."""
    encoding: Annotated[str, AfterValidator(_known_encoding)] = "utf-8"
    """The encoding of text files and of FIX messages."""
    fills: FillMapping = Field(default_factory=FillMapping)
    quotes: QuoteMapping = Field(default_factory=QuoteMapping)
    books: BookMapping = Field(default_factory=BookMapping)
    fix: FixSettings = Field(default_factory=FixSettings)
    registry: RegistrySettings = Field(default_factory=RegistrySettings)

    @field_validator("books")
    @classmethod
    def _positive_interval(cls, books: BookMapping) -> BookMapping:
        if books.every is not None and not books.every:
            raise ValueError("every must be longer than zero")
        return books

    @model_validator(mode="after")
    def _known_columns(self) -> Self:
        for kind, known in COLUMNS.items():
            mapping = getattr(self, kind)
            for name in (*mapping.columns, *mapping.strip_zeros, *derivations(mapping)):
                if name not in known:
                    likely = difflib.get_close_matches(name, known, n=1) or known
                    raise ValueError(f"{kind} have no column {name!r}: write ours on the left ({', '.join(likely)})")
        return self
