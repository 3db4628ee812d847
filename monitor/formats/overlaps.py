"""Rows that two files both hold, because their exports overlap in time."""

from collections.abc import Iterable, Iterator

import polars as pl

from monitor.events import OPTIONAL_FILL_COLUMNS, Batch


def whole_instants(batches: Iterable[Batch]) -> Iterator[Batch]:
    """Sorted batches, cut again so that none ends among events of one time, unless they fill a whole batch."""
    held: Batch | None = None
    for batch in batches:
        if held and len(times := held.events["time"]) and len(batch.events) and times[-1] == batch.events["time"][0]:
            cut = times.search_sorted(times[-1], side="left") or len(times)
            held.events, batch.events = held.events[:cut], pl.concat([held.events[cut:], batch.events], how="diagonal")
        if held:
            yield held
        held = batch
    if held:
        yield held


def without_copies(batch: Batch) -> Batch:
    """Count as duplicates the events that an earlier file holds too. The events are sorted, and have their `file`.

    Equal rows can also be separate trades. So they are copies only if they are most of what one of the two files holds
    in the period that the two share; if that is one instant, all that both hold.
    """
    events = batch.events
    if not len(events) or events["file"].n_unique() == 1:
        return batch
    # Two exports of the same trades may differ in their optional columns.
    compared = events.drop("file", *OPTIONAL_FILL_COLUMNS, strict=False)
    ids = [name for name in ("order_id", "trade_id") if name in events]
    if "order_event" in events:  # A reject without an id says nothing of whether fills have theirs.
        kind = pl.col("order_event").fill_null("fill")
        complete = [pl.when(~pl.col(name).has_nulls().over(kind)).then(name).alias(name) for name in ids]
        compared = compared.with_columns(events.select(kind, *complete))
    else:
        compared = compared.with_columns(events[name] for name in ids if not events[name].has_nulls())
    rows = events.select("time", "file", key=compared.hash_rows()).with_row_index()
    twins = rows.filter(pl.col("key").is_duplicated())
    twins = twins.with_columns(nth=pl.int_range(pl.len()).over("key", "file"))
    copies = twins.with_columns(original=pl.min("file").over("key", "nth")).filter(pl.col("file") > pl.col("original"))
    if copies.is_empty():
        return batch
    times = {file: own["time"] for (file,), own in rows.group_by("file")}
    totals = dict(copies["file"].value_counts().rows())
    dropped = [pl.Series(dtype=pl.UInt32)]
    for files, own in copies.group_by("file", "original"):
        first, last = max(times[file][0] for file in files), min(times[file][-1] for file in files)
        shared = [times[file].search_sorted(last, "right") - times[file].search_sorted(first, "left") for file in files]
        if totals[files[0]] == max(shared) if first == last else 2 * totals[files[0]] > min(shared):
            dropped.append(own["index"])
    batch.events = events.filter(~rows["index"].is_in(pl.concat(dropped).implode()))
    batch.skipped["duplicates"] += len(events) - len(batch.events)
    return batch
