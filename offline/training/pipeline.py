"""From files to a model: book maps, then the encoder, the clusters and the detector's calibration.

`Model.record` says how it was made, as strict JSON. A part that the model lacks has no key.

    files       names of the files of fills, quotes and books
    input       the counts of the fills, as in a replay's summary
    days        train, validation: the encoder's dates; cut: the instant that divides them, if they are one or two;
                clusters: the dates of the clusters and the calibration, which differ if the encoder was kept
    agents      the agents that the paper's selection rule chose, or null if there was no such rule
    encoder     the record of `offline.training.encoder.train_encoder`: horizon, loss curve, steps...; and `kept`
    validation  failure rates from `offline.evaluation.scores.score_encoders`, and the `days` that they are of
    clusters    count, chosen_by, elbow, curve, the tables sizes, quartiles and ratings, and after --from, matching
    books       days; input: the counts of the books; maps: `offline.book_maps.evaluate_maps` on the training books
"""

from dataclasses import dataclass
from datetime import date
from pathlib import Path
from typing import NamedTuple

import numpy as np
import polars as pl

from monitor.behavior.encoders import Encoder
from monitor.books.map import BookMap
from monitor.errors import MonitorError
from monitor.formats.sources import Input
from monitor.model import Behavior, Model
from monitor.ops import terminal
from monitor.ops.terminal import announce, stage
from monitor.replay.feeds import Files
from monitor.settings.base import parse_duration
from monitor.settings.config import Config
from offline.book_reader import BookReader
from offline.days import day_names, day_numbers, days_of, on_days
from offline.evaluation.scores import score_encoders
from offline.history import History, read_orders
from offline.parts import Cutter
from offline.records import Record, plain
from offline.training.book_maps import train_maps
from offline.training.calibration import calibrate
from offline.training.clustering import find_clusters, sample_windows
from offline.training.encoder import train_encoder
from offline.training.linking import train_linking
from offline.training.selection import Days, select_agents, split_days
from offline.watching import activity_of


@dataclass(frozen=True)
class Plan:
    before: date | None = None
    """Use only earlier days, which leaves the rest for evaluation."""
    follow: Model | None = None
    """The model whose cluster numbers and names carry on."""
    keep: Model | None = None
    """The model whose encoder is kept, with any part for which there is no new input."""
    checkpoints: Path | None = None


class Trained(NamedTuple):
    model: Model
    windows: pl.DataFrame | None
    """Those that were clustered, with the columns of a replay's."""


def train_model(files: Files, config: Config, plan: Plan | None = None) -> Trained:
    plan = plan or Plan()
    if not files.fills and not files.books:
        raise MonitorError("nothing to train on: give files of orders, or --books, or both")
    for earlier in filter(None, (plan.keep, plan.follow)):
        if earlier.behavior is None:
            raise MonitorError("the earlier model was trained on books alone, so it has no encoder and no clusters")
        config = earlier.configure(config)
    if plan.keep and plan.keep.time_zone != config.time_zone:
        raise MonitorError(
            f"the kept encoder's days are in {plan.keep.time_zone}: keep that time_zone, or train afresh"
        )
    behavior, maps, record = (plan.keep.behavior, plan.keep.maps, plan.keep.record) if plan.keep else (None, {}, {})
    windows = None
    if behavior and not files.fills:
        behavior.clusters.named(config.clusters.names)
    if files.books:
        new_maps, books_record = _train_maps(files, config, plan.before)
        maps, record = new_maps or maps, record | books_record
    if files.fills:
        before = day_numbers([plan.before.isoformat()])[0] if plan.before else None
        behavior, windows, behavior_record = _train_behavior(read_orders(files, config, maps, before), config, plan)
        record = record | behavior_record
    names = {kind: list(map(_name, inputs)) for kind, inputs in vars(files).items() if inputs}
    record = record | {"files": record.get("files", {}) | names}
    return Trained(Model(config.time_zone, config.windows, behavior, maps, plain(record)), windows)


def _name(given: Input) -> str:
    return given.name if isinstance(given, Path) else "a data frame"


def _train_maps(files: Files, config: Config, before: date | None) -> tuple[dict[str, BookMap], Record]:
    if any(isinstance(path, Path) and (path == Path("-") or path.is_fifo()) for path in files.books):
        raise MonitorError("--books: training reads books more than once, so give a file and not a pipe")

    def wanted(day: pl.Expr) -> pl.Expr:
        return day < (before or date.max)

    books = BookReader(files.books, config, wanted, "later_day")
    maps = train_maps(books.read("Reading books"), config.books, config.training.seed)
    if not maps:
        cause = f"no instrument has {config.books.min_books:,} usable books{f' before {before}' if before else ''}"
        if not files.fills:
            raise MonitorError(f"{cause}: give more books, or lower books.min_books")
        terminal.err.print(f"No book map is made, as {cause} (books.min_books); the books still serve as quotes")
        return {}, {}
    scores = books.score(maps)
    return maps, {"books": {"days": sorted(books.used_days), "input": books.tally.summary(), "maps": scores}}


def _train_behavior(history: History, config: Config, plan: Plan) -> tuple[Behavior, pl.DataFrame, Record]:
    for earlier in filter(None, (plan.keep, plan.follow)):
        earlier.require_columns(history.columns)
    history, days = _choose_days(history, config, plan)
    selected = select_agents(history, config)
    # Without the paper's rule, quiet agents are too few to train on, but their behaviour still needs a cluster.
    by_rule = (config.training.min_daily_orders, config.training.min_days) != (1, 1)
    studied = selected if by_rule else np.ones_like(selected)
    sample = sample_windows(history, studied, config)
    encoder, record = _encoder(history, days, config, plan)

    with stage("Scoring the validation days"):
        starts = days.validation_windows(history, config.windows)
        held_out = history.window_frame(starts[studied[history.agent_of(starts)]], encoder)
        record["validation"] = score_encoders(held_out, parse_duration(record["encoder"]["horizon"]), {})
        record["validation"] |= {"days": day_names(days.validation), "part_of_day": bool(days.cut)}
    with stage("Finding clusters"):
        followed = plan.follow.behavior if plan.follow else None
        clusters, windows, record["clusters"] = find_clusters(history, sample, encoder, config, followed)
    clusters.named(config.clusters.names)  # A name for a cluster that was not found must stop it before it is saved.
    with stage("Learning what a change looks like"):
        calibration = calibrate(history, encoder, clusters, config)
    with stage("Learning what links two accounts"):
        cutter = Cutter(activity_of(history.tape, calibration.encoders), encoder, config.windows.length)
        linking = train_linking(cutter, np.random.default_rng(config.training.seed))
    record["input"] = history.tally.summary() | {"orders": len(history.orders), "agents": len(set(history.agents))}
    record["agents"] = pl.Series(history.agents).filter(selected).unique().sort().to_list() if by_rule else None
    return Behavior(encoder, clusters, calibration, linking), windows, record


def _choose_days(history: History, config: Config, plan: Plan) -> tuple[History, Days]:
    present = days_of(history)
    if plan.before:
        present = [day for day in present if day < day_numbers([plan.before.isoformat()])[0]]
    if not present:
        raise MonitorError(f"the input has no aggressive order{f' before {plan.before}' if plan.before else ''}")
    if plan.keep:
        known = plan.keep.record["days"]
        days = Days(day_numbers(known["train"]), day_numbers(known["validation"]), known["cut"])
        if set(days.train) & set(present):  # A new split would validate on days that the encoder has learned.
            if not set(days.validation) & set(present):
                dates = ", ".join(known["validation"])
                raise MonitorError(f"give the encoder's validation days too ({dates}), or only days that it never saw")
            return on_days(history, set(present) & {*days.train, *days.validation}), days
    history = on_days(history, present)
    return history, split_days(history, config.training)


def _encoder(history: History, days: Days, config: Config, plan: Plan) -> tuple[Encoder, Record]:
    """The encoder, and the record of it and of the days that the model has seen."""
    used = {"clusters": day_names({*days.train, *days.validation})}
    if plan.keep and plan.keep.behavior:
        known = plan.keep.record
        return plan.keep.behavior.encoder, {"days": known["days"] | used, "encoder": known["encoder"] | {"kept": True}}
    announce("Training the encoder")
    encoder, record = train_encoder(history, days, config, plan.checkpoints)
    split = {"train": day_names(days.train), "validation": day_names(days.validation), "cut": days.cut}
    return encoder, {"days": split | used, "encoder": record | {"kept": False}}
