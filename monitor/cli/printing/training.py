"""The summary of a training."""

from collections.abc import Mapping

from monitor.cli.printing.common import (
    Row,
    counted,
    day_span,
    percent,
    print_clusters,
    print_input,
    print_map_scores,
    say,
)
from monitor.model import Behavior, Model
from monitor.settings.config import Config


def print_training(model: Model, config: Config) -> None:
    record = model.record
    if model.behavior:
        _print_behavior(model.behavior, record, config)
    if model.maps:
        books = record["books"]
        print_input(books["input"], "books")
        title = f"{counted(len(model.maps), 'book map')}, on the training books of {day_span(books['days'])}"
        print_map_scores(title, books["maps"]["instruments"])


def _print_behavior(behavior: Behavior, record: Row, config: Config) -> None:
    print_input(record["input"], "fills", "quotes")
    days, encoder = record["days"], record["encoder"]
    validation = "the last fifth of that" if days["cut"] else day_span(days["validation"])
    orders = counted(record["input"]["orders"], "order")
    if encoder["kept"]:
        say(f"Kept the encoder, and found clusters on {day_span(days['clusters'])}: {orders}")
    else:
        say(f"Trained on {day_span(days['train'])}, validated on {validation}: {orders} in all")
    horizon = encoder["horizon"] + (" (picked from the data)" if encoder["horizon_picked"] else "")
    agents = counted(len(encoder["agents"]), "agent")
    steps = f"{encoder['steps']:,} steps on the {encoder['device']}"
    if encoder["resumed_from"]:
        steps += f", resumed from step {encoder['resumed_from']:,}"
    agents += f" on {day_span(days['train'])}" * encoder["kept"]
    say(f"Encoder: {behavior.encoder.kind}, learned from {agents} in {steps}; horizon {horizon}")
    own, *_, baseline = record["validation"]["encoders"]
    scored = (
        f" on {day_span(record['validation']['days'])}" if encoder["kept"] and "days" in record["validation"] else ""
    )
    if own["triplets"]:
        say(
            f"Failure rate in validation{scored}: {percent(own['mean_over_agents'])} as the mean over agents "
            f"(plain indicators: {percent(baseline['mean_over_agents'])}), {percent(own['overall'])} of all triplets"
        )
    else:
        say("Failure rate in validation: unknown, as its windows make no triplet within the horizon")
    say(f"Alerts: calibrated for {config.alerts.budget:g} per 1,000 windows")
    say()
    clusters = behavior.clusters.named(config.clusters.names)
    print_clusters(record["clusters"], {number: clusters.names[number] for number in clusters.numbers})
    if "matching" in record["clusters"]:
        _print_matching(record["clusters"]["matching"], dict(enumerate(clusters.names)))


def _print_matching(matches: list[Row], names: Mapping[int, str]) -> None:
    kept = [f"{match['cluster']} ({percent(match['overlap'], 0)})" for match in matches if match["status"] == "kept"]
    say(f"Kept from the earlier model, with the overlap of their windows: {', '.join(kept) or 'no cluster'}")
    for match in matches:
        if match["status"] != "kept":
            other = "earlier" if match["status"] == "new" else "present"
            nearest = f"it overlaps most with the {other} {match['nearest']}, by {percent(match['overlap'], 0)}"
            nearest = "none of these windows is in it" if match["nearest"] is None else nearest
            say(
                f"Did not match: cluster {match['cluster']} ({names[match['cluster']]}) is {match['status']}; {nearest}"
            )
    if len(kept) == len(matches):
        say("Every cluster matched")
