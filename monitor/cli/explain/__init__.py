"""`monitor explain`"""

from pathlib import Path
from typing import Annotated

from typer import Argument, Option

from monitor.cli import options
from monitor.errors import MonitorError
from monitor.ops.terminal import out, printable
from monitor.settings.config import load_config


def explain(
    subject: Annotated[str, Argument(metavar="AGENT", help="An agent, an alert's or notice's id, or its start.")],
    files: Annotated[list[Path] | None, Argument(help="With an alert's id: the fills to export evidence from.")] = None,
    folder: Annotated[Path | None, Option("--from", help="A replay's folder.")] = None,
    topic: Annotated[str | None, Option(help="The topic that `monitor run` reads.")] = None,
    csv: Annotated[Path | None, Option("--out", help="The evidence file; alert-ID.csv by default.")] = None,
    orders: Annotated[int, Option(min=1, help="Orders to export on each side of the onset.")] = 300,
    name: options.Name = None,
    servers: options.Servers = None,
    model_folder: options.ModelFolder = None,
    input_format: options.Format = None,
    config_file: options.ConfigFile = None,
) -> None:
    """Show an agent's usual behaviour, notices, alerts and look-alikes, or export the orders around an alert."""
    from monitor.analysis import export
    from monitor.cli.explain import show, source
    from monitor.formats import read_files

    flags = {"kafka.bootstrap_servers": servers, "model": model_folder, "input.format": input_format}
    config = load_config(config_file, flags)
    if folder and not (topic or name):
        results = source.from_folder(folder, config)
    elif not folder and (running := name or topic):
        results = source.from_topics(running, config, needs_model=model_folder is not None)
    else:
        raise MonitorError("say where the results are, with either --from DIR or --topic TOPIC")
    subject = subject if results.alert(subject) else results.completed(subject)
    alert = results.alert(subject)
    if alert is None and (files or csv):
        raise MonitorError(f"no alert has the id {subject}; `monitor explain AGENT` lists an agent's alerts")
    if alert is None:
        noticed = results.survey().notices.filter(id=subject)["agent"]
        show.show_agent(noticed[0] if len(noticed) else subject, results)
        return
    show.show_alert(alert, results)
    if not files:
        out.print("To export the orders around its onset, add the input files after the id.")
        return
    fills = (batch.events for batch in read_files(files, "fills", results.config))
    evidence, csv = export.orders_around(alert, fills, orders), csv or Path(f"alert-{alert['id']}.csv")
    export.write_evidence(evidence, csv, inputs=files)
    for line in export.account_of(evidence, alert, csv):
        out.print(printable(line))
