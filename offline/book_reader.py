"""Streaming the books of chosen days, with an account of every row."""

from collections import Counter
from collections.abc import Callable, Iterator, Mapping, Sequence
from dataclasses import dataclass, field
from datetime import date
from typing import Any

import polars as pl

from monitor.books.map import BookMap
from monitor.events import local_day
from monitor.formats import read_files
from monitor.formats.sources import Input
from monitor.formats.tally import Tally
from monitor.ops.terminal import stage
from monitor.settings.config import Config
from offline.evaluation.book_maps import evaluate_maps


@dataclass
class BookReader:
    paths: Sequence[Input]
    config: Config
    wanted: Callable[[pl.Expr], pl.Expr]
    """Whether a market day is used."""
    unwanted_reason: str
    tally: Tally = field(default_factory=Tally)
    """Of the latest reading."""
    days: set[date] = field(default_factory=set)
    used_days: set[date] = field(default_factory=set)

    def read(self, title: str) -> Iterator[pl.DataFrame]:
        self.tally, day = Tally(), local_day(pl.col("time"), self.config.time_zone)
        with stage(title) as advance:
            for batch in read_files(self.paths, "books", self.config, advance):
                used = batch.events.filter(self.wanted(day))
                self.days.update(batch.events.select(day.unique()).to_series())
                self.used_days.update(used.select(day.unique()).to_series())
                self.tally.read(batch, "books")
                self.tally.skip(Counter({self.unwanted_reason: len(batch.events) - len(used)}), "books")
                self.tally.stop_if_mostly_rejected()
                yield used
        self.tally.stop_if_mostly_rejected(at_end=True)

    def score(self, maps: Mapping[str, BookMap]) -> dict[str, Any]:
        scores = evaluate_maps(maps, self.read("Placing books on their maps"))
        self.tally.skip(Counter(scores["skipped"]), "books")
        return scores
