"""`monitor replay`"""

import os
from pathlib import Path
from typing import Annotated

from typer import Option

from monitor.cli import options
from monitor.ops import terminal
from monitor.settings.config import load_config


def replay(
    out: Annotated[Path, Option(help="The folder for the results.")],
    orders: options.Orders = None,
    model_folder: options.ModelFolder = None,
    books: options.Books = None,
    quotes: options.Quotes = None,
    warm_start: options.WarmStart = None,
    report: Annotated[bool, Option(help="Write report.html.")] = True,
    input_format: options.Format = None,
    config_file: options.ConfigFile = None,
) -> None:
    """Run files through a model, and write windows, alerts and a report."""
    os.environ.setdefault("OMP_NUM_THREADS", "1")  # The matrices are small: more threads would only spin.
    from monitor import replay as replaying
    from monitor.model import load_model
    from monitor.replay.feeds import Files
    from monitor.replay.summary import summary_lines

    config = load_config(config_file, {"model": model_folder, "input.format": input_format})
    model = load_model(config.model)
    with terminal.progress() as bars:
        task = bars.add_task("Replaying", total=1)

        class Progress(replaying.Observer):
            def on_progress(self, fraction: float) -> None:
                bars.update(task, completed=fraction)

        files = Files(orders or (), quotes or (), books or ())
        summary = replaying.replay(files, model, config, out, warm_start, Progress())
        if report:
            from monitor.web import write_replay_report

            bars.update(task, description="Writing the report", total=None)
            write_replay_report(out, model.configure(config))
    for line in summary_lines(summary):
        terminal.out.print(terminal.printable(line))
    terminal.out.print(f"Results are in {out}" + (f"; open {out / 'report.html'}" if report else ""))
