"""`monitor` with one hand-written part replaced by the plain library way: `python -m benchmarks.libraries PART ARGS`.

Each replacement reads the benchmark's input correctly and does no more, which favours it.
"""

import os
import sys

from monitor.cli import main
from monitor.ops import process


def json_scan():
    """polars, looking for the bad messages only when a batch fails."""
    import msgspec
    import numpy as np
    import polars as pl

    from monitor.formats.mapping.wanted import number_columns, wanted
    from monitor.formats.tables import json

    decode = msgspec.json.Decoder(msgspec.defstruct("AnyObject", [])).decode

    def is_broken(message):
        try:
            decode(message)
        except msgspec.DecodeError:
            return True
        return False

    def find_cells(records, rows, kind, mapping):
        keys, numbers = msgspec.json.decode(records.text(0)), number_columns(kind, mapping)
        schema = {name: pl.Float64 if name in numbers else pl.String for name in wanted(kind, mapping) if name in keys}
        schema |= {name: pl.Boolean if isinstance(keys[name], bool) else schema[name] for name in schema}
        lines = records.data[records.starts[0] : records.ends[-1]]
        if len(records) > 1 and records.ends[0] == records.starts[1]:  # Messages have no line breaks between them.
            lines = lines.replace(b"}{", b"}\n{")
        try:
            return pl.read_ndjson(lines, schema=schema).to_dict()
        except pl.exceptions.PolarsError:
            messages = lines.split(b"\n")
            rows.reject(broken := np.array(list(map(is_broken, messages))), "malformed", "not valid JSON")
            for row in np.flatnonzero(broken):
                messages[row] = b"{}"
            return pl.read_ndjson(b"\n".join(messages), schema=schema).to_dict()

    json.find_cells = find_cells


def csv_cells():
    """pyarrow. Unlike ours, it would let one stray quote swallow the rows after it."""
    import numpy as np
    import polars as pl
    import pyarrow as pa
    import pyarrow.compute as pc
    from pyarrow import csv

    from monitor.formats.parsing import csv_cells
    from monitor.formats.rows import Rows

    def cut(lines, where, separator, width, columns, last=True):
        names = list(map(str, range(width)))
        table = csv.read_csv(
            pa.BufferReader(memoryview(lines.data)[lines.starts[0] : lines.ends[-1]]),
            csv.ReadOptions(use_threads=False, block_size=len(lines.data), column_names=names),
            csv.ParseOptions(delimiter=separator, invalid_row_handler=lambda _: "skip"),
            csv.ConvertOptions(
                column_types=dict.fromkeys(names, pa.string()), strings_can_be_null=True, null_values=[""]
            ),
        )
        cells = [pl.Series(pc.ascii_trim_whitespace(table[column])) for column in columns]
        return Rows.of_text(lines, where), cells, np.full(len(lines), width), 0

    csv_cells.cut = cut


def iso():
    import numpy as np

    from monitor.formats.mapping import times

    def parse_iso(text):
        pattern = "%Y%m%d-%H:%M:%S%.f" if text[0][8] == "-" else "%Y-%m-%dT%H:%M:%S%.f%#z"
        parsed = text.str.to_datetime(pattern, time_unit="ns", strict=False, cache=False)
        return parsed.to_physical().fill_null(0).to_numpy(), np.ones(len(text), bool)

    times.parse_iso = parse_iso


def fix_tags():
    import polars as pl

    from monitor.formats.parsing import fix_tags

    def values_of(messages, tags, role):
        found = messages.to_frame().select(
            pl.first().str.extract(f"\x01{tag}=([^\x01]+)").alias(str(tag)) for tag in set(tags)
        )
        return {tag: found[str(tag)] for tag in tags}

    fix_tags.values_of = values_of


def strings():
    import polars as pl

    from monitor.formats.parsing import json_values, strings

    def texts(columns, unquote=True):
        found = []
        for column in columns:
            first = column.array[column.starts]
            quoted = (first == ord('"')) & unquote
            starts, sizes = (
                pl.Series(column.starts + quoted),
                pl.Series((column.ends - column.starts - 2 * quoted).clip(0)),
            )
            cells = pl.lit(column.data).bin.slice(starts, sizes).cast(pl.String).str.strip_chars()
            cells = pl.select(pl.when(sizes > 0).then(cells)).to_series()
            found.append(strings.Text(cells, bool((first | 32 == ord("{")).any())))
        return found

    json_values.texts = texts


def streaming():
    """Always sort first, as `publish` does."""
    from monitor.formats import files

    files._Reading.in_turn = files._Reading.sort


if __name__ == "__main__":
    part = sys.argv.pop(1)
    os.environ["OMP_NUM_THREADS"] = "1"  # As the commands do, before the imports that the replacements make early.
    if part != "process":
        process.tune()
        globals()[part]()
    process.tune = lambda: None
    main()
