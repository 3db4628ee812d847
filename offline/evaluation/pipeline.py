"""Both papers' analyses of a model, on days that it has not seen. docs/evaluation.md describes the result."""

from collections.abc import Mapping
from dataclasses import dataclass, field
from datetime import date, timedelta
from typing import NamedTuple

import numpy as np
import polars as pl

from monitor.analysis import agents as views
from monitor.analysis.clusters import present_indicators, quartiles
from monitor.analysis.projection import project
from monitor.arrays import Array
from monitor.behavior.encoders import Encoder
from monitor.errors import MonitorError
from monitor.model import Behavior, Model
from monitor.ops.terminal import stage
from monitor.replay.feeds import Files
from monitor.settings.base import parse_duration
from monitor.settings.config import Config
from offline.book_reader import BookReader
from offline.days import day_names, day_numbers, days_of
from offline.evaluation.detection import evaluate_detection
from offline.evaluation.linking import evaluate_linking
from offline.evaluation.messages import evaluate_messages
from offline.evaluation.scores import score_encoders
from offline.history import History, read_orders
from offline.records import Record, plain
from offline.training.clustering import characterise, with_clusters

FORMAT = 2


@dataclass(frozen=True)
class Scope:
    horizon: timedelta | None = None
    """The model's own, if not given."""
    rivals: Mapping[str, Model] = field(default_factory=dict)
    """Models, by name, whose failure rates stand beside this one's."""
    all_days: bool = False
    """Describe clusters and agents on the days that the model has seen too. Scores never use those."""


class Evaluation(NamedTuple):
    results: Record
    windows: pl.DataFrame | None
    """Those that were described; t-SNE's `x` and `y` are null outside its sample."""


class NothingToScoreError(MonitorError):
    """One kind of input has nothing new. The other kind may still be scored."""


def evaluate_model(model: Model, files: Files, config: Config, scope: Scope) -> Evaluation:
    if not files.fills and not files.books:
        raise MonitorError("nothing to evaluate on: give files of orders, or --books, or both")
    config = model.configure(config)
    notes = [model.advice] if model.advice else []
    results: Record = {}
    windows = None
    try:
        if files.fills:
            results, windows = _evaluate_orders(model, files, config, scope, notes)
    except NothingToScoreError as error:
        notes.append(str(error))
    try:
        if files.books:
            results["books"] = _evaluate_books(model, files, config)
    except NothingToScoreError as error:
        notes.append(str(error))
    if not results:
        raise MonitorError("; ".join(notes[bool(model.advice) :]))
    about = {"format": FORMAT, "model": model.id, "time_zone": config.time_zone, "notes": notes}
    return Evaluation(plain(about | results), windows)


def _evaluate_orders(
    model: Model, files: Files, config: Config, scope: Scope, notes: list[str]
) -> tuple[Record, pl.DataFrame]:
    if model.behavior is None:
        raise NothingToScoreError("the model was trained on books alone, so it cannot score orders")
    model.behavior.clusters.named(config.clusters.names)
    rivals = {name: _rival_encoder(name, rival, model) for name, rival in scope.rivals.items()}
    history = read_orders(files, _in_zone_of(model, config), model.maps)
    if not len(history.orders):
        raise NothingToScoreError("the input has no aggressive order")
    models = [model, *scope.rivals.values()]
    for each in models:
        each.require_columns(history.columns)
    parts = ("train", "validation", "clusters")
    seen = {day for each in models for part in parts for day in each.record["days"][part]}
    present = days_of(history)
    unseen = sorted(set(present) - set(day_numbers(seen)))
    days = {"scored": day_names(unseen), "left_out": day_names(set(present) - set(unseen))}
    results: Record = {"input": history.tally.summary(), "days": days}

    starts = _window_starts(model, history, unseen)
    described = _window_starts(model, history, present) if scope.all_days else starts
    if not len(starts):
        reason = _why_no_windows(days, config.windows.length)
        if not len(described):
            raise NothingToScoreError(reason + ("" if unseen else ", or describe these with --all-days"))
        notes.append(reason)
    days["described"] = day_names(present if scope.all_days else unseen)

    if len(starts):
        with stage("Scoring triplets"):
            windows = history.window_frame(starts, model.behavior.encoder)
            others = {
                name: rival.embed(history.orders, starts, config.windows.length) for name, rival in rivals.items()
            }
            horizon = scope.horizon or parse_duration(model.record["encoder"]["horizon"])
            results["failure_rate"] = score_encoders(windows, horizon, others)
        with stage("Measuring detection"):
            results["detection"] = evaluate_detection(model, history, unseen, config)
            results["messages"] = evaluate_messages(history.messages, model.behavior.calibration, unseen, config)
        with stage("Linking parts of agents"):
            results["linking"] = evaluate_linking(model, history, unseen)
    if scope.all_days:
        windows = history.window_frame(described, model.behavior.encoder)
    windows, analyses = _describe(windows, model, model.behavior, history, config)
    return results | analyses, windows


def _rival_encoder(name: str, rival: Model, model: Model) -> Encoder:
    if rival.behavior is None or (rival.windows.length, rival.time_zone) != (model.windows.length, model.time_zone):
        raise MonitorError(
            f"{name}: to be compared, a model needs an encoder, and the same window length and time zone"
        )
    return rival.behavior.encoder


def _window_starts(model: Model, history: History, days: list[int]) -> Array:
    """Windows that lie within `days` and do not overlap; of the selected agents, if the paper's rule chose some."""
    starts = history.window_starts(history.settings.length, None, history.settings.end_with_day, days)
    if model.record["agents"] is None:
        return starts
    studied = pl.Series(history.agents, dtype=pl.String).is_in(model.record["agents"]).to_numpy()
    return np.asarray(starts[studied[history.agent_of(starts)]])


def _why_no_windows(days: Mapping[str, list[str]], length: int) -> str:
    if days["scored"]:
        return f"no agent to score has {length} orders on the days that the model has not seen: give more such days"
    return (
        f"no day of orders to score: the model was trained or validated on every day here ({_span(days['left_out'])}); "
        "give other days, or keep some back with `monitor train --before DATE`"
    )


def _describe(
    windows: pl.DataFrame, model: Model, behavior: Behavior, history: History, config: Config
) -> tuple[pl.DataFrame, Record]:
    clusters = behavior.clusters.named(config.clusters.names)
    windows = with_clusters(windows, clusters).with_row_index()
    with stage("Placing windows by PCA and t-SNE"):
        placed = project(windows, config.clusters.tsne_windows, config.training.seed)
    choice = {key: model.record["clusters"][key] for key in ("count", "chosen_by", "elbow", "curve")}
    names = [{"cluster": number, "name": clusters.names[number]} for number in clusters.numbers]
    agents = {
        "shares": views.agent_shares(windows),
        "quartiles": quartiles(windows, ["agent", "cluster"]),
        "by_time_of_day": views.by_time_of_day(windows, config.time_zone),
        "by_day": views.by_day(windows, config.time_zone),
    }
    if history.passive.any():
        totals = pl.DataFrame(
            {"agent": history.agents, "orders": np.diff(history.bounds), "passive_fills": history.passive}
        )
        agents["passive_ratios"] = views.passive_ratios(totals.group_by("agent").sum())
    analyses = {
        "indicators": present_indicators(windows),
        "clusters": choice | {"names": names} | characterise(windows),
        "agents": agents,
        "tsne": placed.select("agent", "start_time", "cluster", "x", "y"),
    }
    drawn = windows.join(placed.select("index", "x", "y"), "index", "left", maintain_order="left")
    return drawn.drop("index"), analyses


def _evaluate_books(model: Model, files: Files, config: Config) -> Record:
    if not model.maps:
        raise NothingToScoreError("the model has no book map, so books are not scored: train it with --books")
    seen = [date.fromisoformat(name) for name in model.record["books"]["days"]]
    books = BookReader(files.books, _in_zone_of(model, config), lambda day: ~day.is_in(seen), "training_day")
    scores = books.score(model.maps)
    if not books.days:
        raise NothingToScoreError("the input has no book")
    days = {"scored": sorted(books.used_days), "left_out": sorted(books.days - books.used_days)}
    if not books.used_days:
        span = _span([str(day) for day in days["left_out"]])
        raise NothingToScoreError(f"no day of books to score: the maps were trained on every day here ({span})")
    return {"days": days, "input": books.tally.summary()} | scores


def _in_zone_of(model: Model, config: Config) -> Config:
    """Days are compared with those that the model has seen, whichever zone the tables are in."""
    return config.model_copy(update={"time_zone": model.time_zone})


def _span(days: list[str]) -> str:
    return days[0] if len(days) == 1 else f"{days[0]} to {days[-1]}"
