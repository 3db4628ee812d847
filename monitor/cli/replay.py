"""`monitor replay`"""

import os
import shlex
from pathlib import Path
from typing import Annotated

from typer import Option

import monitor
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
    append: Annotated[bool, Option("--append", help="Add to the history in --out, or begin one; notify.")] = False,
    since: Annotated[str | None, Option(help="Leave out what is before this day or time.")] = None,
    until: Annotated[str | None, Option(help="Leave out what is after this day, or from this time on.")] = None,
    report: Annotated[bool, Option(help="Write report.html.")] = True,
    input_format: options.Format = None,
    config_file: options.ConfigFile = None,
) -> None:
    """Run files through a model, and write windows, alerts and a report."""
    os.environ.setdefault("OMP_NUM_THREADS", "1")  # The matrices are small: more threads would only spin.
    from monitor.replay.rebuild import RebuildError
    from monitor.replay.run import Observer
    from monitor.replay.summary import history_line, summary_lines

    config = load_config(config_file, {"model": model_folder, "input.format": input_format})
    model = monitor.load(config.model)
    with terminal.progress() as bars:
        task = bars.add_task("Replaying", total=1)

        class Progress(Observer):
            def on_progress(self, fraction: float) -> None:
                bars.update(task, completed=fraction)

        try:
            written = model.replay_to(
                out,
                orders,
                quotes=quotes,
                books=books,
                config=config,
                warm_start=warm_start,
                append=append,
                since=since,
                until=until,
                report=report,
                observer=Progress(),
            )
        except RebuildError as error:
            flags = {"--model": config.model, "--format": input_format, "--config": config_file}
            error.arguments += [str(word) for flag in flags.items() if flag[1] for word in flag]
            raise
    lines = list(summary_lines(written.run)) if written.run else ["These files were all read before"]
    if not written.changed:
        lines.append(f"Nothing is new, so {out} is unchanged")
    if append:
        lines.append(history_line(written.summary))
    lines.append(f"Results are in {out}" + (f"; open {out / 'report.html'}" if report else ""))
    if append:
        lines.append(f"To work on its cases: {shlex.join(['monitor', 'serve', '--from', str(out)])}")
    for line in lines:
        terminal.out.print(terminal.printable(line))
