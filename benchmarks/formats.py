"""Reading each format, timed through `monitor check` on simulated rows written as the vendor writes them."""

import fastavro
import polars as pl

from benchmarks import inputs
from benchmarks.measure import cached, monitor, table

TIME, BUY = pl.col("time"), pl.col("side") == "buy"
LEVELS = range(10)


def _choose(condition, yes, no):
    return pl.when(condition).then(pl.lit(yes)).otherwise(pl.lit(no))


def _lines(rows, line, path):
    rows.select(line).sink_csv(path, include_header=False, quote_style="never")


def _broken(fills, path):
    line = pl.struct(pl.all()).struct.json_encode()
    _lines(fills, pl.when(pl.int_range(pl.len()) % 100 == 50).then(line.str.head(90)).otherwise(line), path)


def _first_row_last(fills, path):
    pl.concat([fills.slice(1), fills.head(1)]).sink_csv(path)


def _hyperliquid(fills, path):
    fill = pl.struct(
        coin="instrument",
        px=pl.col("price").cast(pl.String),
        sz=pl.col("quantity").cast(pl.String),
        side=_choose(BUY, "B", "A"),
        time=TIME.dt.epoch("ms"),
        dir=_choose(BUY, "Open Long", "Open Short"),
        hash=pl.lit("0x" + "ab" * 32),
        oid=pl.col("order_id").cast(pl.Int64),
        crossed="aggressor",
        tid=pl.col("trade_id").cast(pl.Int64),
    )
    parts = pl.lit('{"block_number":1,"events":[["'), "agent", pl.lit('",'), fill.struct.json_encode(), pl.lit("]]}")
    _lines(fills, pl.concat_str(parts), path)


def _fix(fills, path):
    template = "35=8|49=VENUE|56=DESK|1={}|37={}|17={}|150=F|39=1|55={}|54={}|32={}|31={}|60={}|1057={}|"
    stamp, side = TIME.dt.to_string("%Y%m%d-%H:%M:%S%.6f"), _choose(BUY, "1", "2")
    fields = "agent", "order_id", "trade_id", "instrument", side, "quantity", "price", stamp
    body = pl.format(template, *fields, _choose(pl.col("aggressor"), "Y", "N"))
    _lines(fills, pl.format("8=FIX.4.4|9={}|{}10=000|", body.str.len_bytes(), body), path)


def _avro(fills, path):
    rows = fills.select(TIME.dt.epoch("ns"), "agent", "instrument", "side", "quantity", "price", "order_id").collect()
    types = {pl.Int64: "long", pl.Float64: "double", pl.String: "string"}
    fields = [{"name": name, "type": types[dtype.base_type()]} for name, dtype in rows.schema.items()]
    with path.open("wb") as file:
        fastavro.writer(file, {"type": "record", "name": "Fill", "fields": fields}, rows.iter_rows(named=True))


def _level(side, part, level):
    return pl.col(f"{side}_{part}").list.get(level)


def _tardis(books, path):
    parts, micros = {"price": "prices", "amount": "sizes"}, TIME.dt.epoch("us")
    levels = {f"{s}s[{i}].{n}": _level(s, p, i) for i in LEVELS for s in ("ask", "bid") for n, p in parts.items()}
    books.select(
        exchange=pl.lit("x"), symbol="instrument", timestamp=micros, local_timestamp=micros, **levels
    ).sink_csv(path)


def _lobster(books, path):
    scales = {"prices": 10_000, "sizes": 1}
    levels = {f"{s}{p}{i}": _level(s, p, i) * n for i in LEVELS for s in ("ask", "bid") for p, n in scales.items()}
    books.select(**levels).select(pl.all().round().cast(pl.Int64)).sink_csv(path, include_header=False)
    messages = path.with_name(path.name.replace("orderbook", "message"))
    _lines(books, pl.format("{},1,1,100,1000000,1", 34_200 + pl.int_range(pl.len()) / 64), messages)


# Title: kind, format, file name, writer.
FORMATS = {
    "Parquet": ("fills", "table", "f.parquet", pl.LazyFrame.sink_parquet),
    "Parquet, newest first": ("fills", "table", "r.parquet", lambda fills, path: fills.reverse().sink_parquet(path)),
    "CSV": ("fills", "table", "f.csv", pl.LazyFrame.sink_csv),
    "CSV, first row last": ("fills", "table", "late.csv", _first_row_last),
    "CSV, gzip": ("fills", "table", "f.csv.gz", lambda fills, path: fills.sink_csv(path, compression="gzip")),
    "JSON Lines": ("fills", "table", "f.jsonl", pl.LazyFrame.sink_ndjson),
    "JSON Lines, 1% broken": ("fills", "table", "broken.jsonl", _broken),
    "Hyperliquid": ("fills", "hyperliquid", "node.jsonl", _hyperliquid),
    "FIX": ("fills", "fix", "fix.log", _fix),
    "Avro": ("fills", "avro", "f.avro", _avro),
    "Tardis books": ("books", "tardis", "tardis.csv", _tardis),
    "LOBSTER books": ("books", "lobster", "SIM_2025-01-06_34200000_57600000_orderbook_10.csv", _lobster),
}


def _write(title, market, path):
    kind, _, _, writer = FORMATS[title]
    if kind == "fills":
        writer(pl.scan_parquet(inputs.fills(market)), path)
    else:  # A book for every ten orders.
        books = pl.read_parquet(inputs.market(market) / "books.parquet")
        writer(books.sample(inputs.count(market) // 10, with_replacement=True, seed=0).sort("time").lazy(), path)


def written(title, market, folder):
    path = folder / FORMATS[title][2]
    inputs.apart(_write, title, market, path)
    return path


def rows():
    monitor("check", inputs.fills("tiny"))  # Compiles.
    for title, (kind, name, _, _) in FORMATS.items():
        usages = []
        for market in ("tiny", "usual", "large"):
            with inputs.scratch() as folder:
                usages.append(
                    monitor("check", cached(written(title, market, folder)), "--format", name, "--kind", kind)
                )
        yield title, usages[1].cell(), usages[2].cell()


def main():
    sizes = (
        f"{inputs.count(name, 'fills'):,} fills or {inputs.count(name) // 10:,} books" for name in ("usual", "large")
    )
    table("Formats through `monitor check`: CPU-seconds and peak memory", ["", *sizes], rows())
