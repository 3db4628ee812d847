from pathlib import Path

import polars as pl

from monitor.events import side_as_word
from monitor.formats import read_files
from monitor.ops.check import Findings
from monitor.settings.config import Config, load_config
from tests.formats.support import read

EXAMPLES = Path(__file__).parents[3] / "examples"


def counted(path, **settings):
    findings = Findings("fills", config := Config(input=settings))
    findings.read(read_files([path] if isinstance(path, Path) else path, "fills", config))
    return findings.summary()


def by_example(name, path, kind):
    return pl.concat(batch.events for batch in read_files([path], kind, load_config(EXAMPLES / name)))


def test_the_raw_b3_day_gives_the_fills_of_the_prepared_one(real_data):
    raw = by_example("b3.yaml", real_data / "formats/b3/NEG_OPCOES_20161221.zip", "fills")
    prepared = read(real_data / "b3/test.parquet").events.filter(pl.col("time") < raw["time"][-1] + 3600 * 10**9)
    assert len(raw) == 94_454
    assert raw[prepared.columns].sort(prepared.columns).equals(prepared.sort(prepared.columns))
    assert raw["counterparty"].sort().equals(raw["agent"].sort(), check_names=False)


def test_wide_coinbase_books_are_the_prepared_ones(real_data):
    wide = by_example("coinbase.yaml", real_data / "formats/coinbase/book_wide.csv", "books")
    prepared = read(real_data / "coinbase/books-test.parquet", "books").events
    assert len(wide) == 200
    assert wide.join(prepared, "time", how="semi").equals(prepared.head(101))  # It has about every second book.


def test_hyperliquid(real_data):
    fills = read(real_data / "formats/hyperliquid/node_fills_20251027.jsonl.gz", format="hyperliquid").events
    assert (len(fills), fills["liquidation"].sum(), fills["counterparty"].count()) == (7282, 1, 7282)
    node = counted([fills.filter(~pl.col("liquidation")).with_columns(side_as_word())])
    assert [node[name] for name in ("used", "passive", "orders")] == [3640, 3641, 2451]
    socket = real_data / "formats/hyperliquid/websocket_20250126.gz"
    once, twice = counted(socket, format="hyperliquid"), counted([socket, socket], format="hyperliquid")
    assert (twice["orders"], twice["duplicates"]) == (once["orders"], once["used"] + once["passive"])
    assert len(read(socket, "books", format="hyperliquid").events) == 46


def test_fix(real_data):
    told = {"format": "fix", "fix": {"agent": "counterparty", "unmarked": "aggressive"}}
    assert counted(real_data / "formats/fix/FIX.4.2-*", format="fix")["rejected_by_reason"] == {"no_aggressor": 21}
    assert counted(real_data / "formats/fix/FIX.4.2-*", **told)["orders"] == 21
    samples = counted(real_data / "formats/fix/sample_*", **told)
    assert (samples["orders"], samples["duplicates"]) == (1, 1)


def test_tardis_and_lobster(real_data):
    quotes = read(real_data / "formats/tardis/*quotes*", "quotes", format="tardis")
    assert (quotes.events["bid"] < quotes.events["ask"]).all()
    for path, count, levels in (("tardis/*snapshot*", 10, 25), ("lobster", 1000, 50)):
        books = read(real_data / "formats" / path, "books").events
        assert books["ask_prices"].list.len().to_list() == [levels] * count
        assert (books["bid_prices"].list.first() < books["ask_prices"].list.first()).all()
