"""`monitor evaluate`"""

import json
from pathlib import Path
from typing import Annotated

from typer import Option

from monitor.cli import options
from monitor.ops import terminal
from monitor.settings.config import load_config


def evaluate(
    orders: options.Orders = None,
    model_folder: options.ModelFolder = None,
    books: options.Books = None,
    quotes: options.Quotes = None,
    horizon: Annotated[str | None, Option(help="How close in time a triplet's windows are; else the model's.")] = None,
    compare: Annotated[list[Path] | None, Option(help="Another model to score on the same triplets.")] = None,
    agent: Annotated[list[str] | None, Option(help="Show this agent in detail. May be repeated.")] = None,
    all_days: Annotated[
        bool, Option("--all-days", help="Describe clusters and agents on the training days too. Scores never use them.")
    ] = False,
    tsne: Annotated[int | None, Option(help="The most windows that t-SNE places, up to 50,000; 0 skips it.")] = None,
    out: Annotated[Path | None, Option(help="Also write evaluation.json and report.html to this folder.")] = None,
    as_json: options.AsJson = False,
    input_format: options.Format = None,
    config_file: options.ConfigFile = None,
) -> None:
    """Score a model on days that it has not seen, and describe its clusters and agents."""
    from monitor.model import Model
    from monitor.replay.feeds import Files

    flags = {"training.horizon": horizon, "clusters.tsne_windows": tsne}
    config = load_config(config_file, flags | {"model": model_folder, "input.format": input_format})
    model = Model.load(config.model)
    rivals = {str(folder): Model.load(folder) for folder in compare or ()}
    if out:
        out.mkdir(parents=True, exist_ok=True)

    from monitor.cli.printing import print_evaluation
    from offline.evaluation.pipeline import Scope, evaluate_model

    files = Files(orders or (), quotes or (), books or ())
    results, windows = evaluate_model(model, files, config, Scope(config.training.horizon, rivals, all_days))
    if as_json:
        print(json.dumps(results))
    else:
        print_evaluation(results, agent or ())
    if out:
        from monitor.web.reports import write_model_report

        (out / "evaluation.json").write_text(json.dumps(results))
        write_model_report(model, out, model.configure(config), windows, results)
        terminal.err.print(terminal.printable(f"Wrote evaluation.json and report.html to {out}"))
