"""The commands that change a case. Each is logged under the account that runs it."""

from datetime import datetime
from pathlib import Path
from typing import Annotated, Any

from typer import Argument, Option

from monitor.cases.words import Verdict, local_actor
from monitor.cli.cases.source import DAY, CaseId, Folder, Topic, day, opened
from monitor.cli.options import ConfigFile, Name
from monitor.errors import MonitorError
from monitor.ops.terminal import out, printable

Note = Annotated[str, Option("--note", help="Why, for the log.")]


def take(
    case: CaseId, folder: Folder = None, topic: Topic = None, name: Name = None, config: ConfigFile = None
) -> None:
    """Become a case's owner."""
    _act(case, folder, name or topic, config, action="take")


def assign(
    case: CaseId,
    owner: Annotated[str, Argument(help="A person's name; '' for nobody.")],
    note: Note = "",
    folder: Folder = None,
    topic: Topic = None,
    name: Name = None,
    config: ConfigFile = None,
) -> None:
    """Give a case to someone."""
    _act(case, folder, name or topic, config, action="assign", owner=owner, note=note)


def note(
    case: CaseId,
    text: Annotated[str, Argument(help="It can never be changed.")],
    folder: Folder = None,
    topic: Topic = None,
    name: Name = None,
    config: ConfigFile = None,
) -> None:
    """Add a note to a case."""
    _act(case, folder, name or topic, config, action="note", note=text)


def mute(
    case: CaseId,
    until: Annotated[datetime | None, Option(formats=DAY, help="The last muted day, on the market's clock.")] = None,
    off: Annotated[bool, Option("--off", help="End it now.")] = False,
    note: Note = "",
    folder: Folder = None,
    topic: Topic = None,
    name: Name = None,
    config: ConfigFile = None,
) -> None:
    """Mute a case's agent: its alerts are recorded, but open no case and notify nobody."""
    if bool(until) == off:
        raise MonitorError("give either --until DAY or --off")
    _act(case, folder, name or topic, config, action="mute", until=day(until), note=note)


def watch(
    agent: Annotated[str, Argument(help="It needs no case.")],
    off: Annotated[bool, Option("--off", help="Take it off the list.")] = False,
    folder: Folder = None,
    topic: Topic = None,
    name: Name = None,
    config: ConfigFile = None,
) -> None:
    """Put an agent on the watch list, by which the queue can be filtered."""
    from monitor.cases.actions import watch_agent

    with opened(folder, name or topic, config) as store:
        watch_agent(store, agent, not off, local_actor())
    out.print(printable(f"Agent {agent} is {'off' if off else 'on'} the watch list"))


def close(
    case: CaseId,
    verdict: Annotated[Verdict, Option(help="What was decided.")],
    note: Note,
    folder: Folder = None,
    topic: Topic = None,
    name: Name = None,
    config: ConfigFile = None,
) -> None:
    """Decide a case, with the reason."""
    _act(case, folder, name or topic, config, action="close", verdict=verdict, note=note)


def reopen(
    case: CaseId,
    note: Note = "",
    folder: Folder = None,
    topic: Topic = None,
    name: Name = None,
    config: ConfigFile = None,
) -> None:
    """Put a case back in the queue. The earlier decision stays in its log."""
    _act(case, folder, name or topic, config, action="reopen", note=note)


def _act(case_id: str, folder: Path | None, name: str | None, config: Path | None, **action: Any) -> None:
    import msgspec

    from monitor.cases.actions import AnyAction, act
    from monitor.cases.reading import whole_case
    from monitor.cli.cases.reporting import headline

    with opened(folder, name, config) as store:
        act(store, case_id, msgspec.convert(action, AnyAction), local_actor())
        out.print(printable(headline(whole_case(store, case_id))))
