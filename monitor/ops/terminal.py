"""Terminal output, in which users' text stays text."""

from collections.abc import Callable, Iterable, Iterator, Sequence
from contextlib import contextmanager

from rich import box
from rich.console import Console
from rich.progress import BarColumn, Progress, TaskProgressColumn, TextColumn, TimeElapsedColumn
from rich.table import Table

out = Console(markup=False, highlight=False, emoji=False, soft_wrap=True)
err = Console(markup=False, highlight=False, emoji=False, soft_wrap=True, stderr=True)


def printable(text: str) -> str:
    """Control characters as escapes, so that a name cannot move the cursor or forge a line."""
    return text if text.isprintable() else "".join(c if c.isprintable() else ascii(c)[1:-1] for c in text)


def print_table(title: str, header: Sequence[str], rows: Iterable[Sequence[object]]) -> None:
    table = Table(title=printable(title), title_justify="left", box=box.SIMPLE_HEAD, min_width=len(printable(title)))
    for name in header:
        table.add_column(printable(name), overflow="fold")
    for row in rows:
        table.add_row(*("" if cell is None else printable(str(cell)) for cell in row))
    out.print(table, soft_wrap=False)


def progress() -> Progress:
    """Bars on standard error, drawn only on a terminal."""
    columns = TextColumn("{task.description}", markup=False), BarColumn(), TaskProgressColumn(), TimeElapsedColumn()
    return Progress(*columns, console=err, transient=True, disable=not err.is_terminal, refresh_per_second=4)


def announce(title: str) -> None:
    """Progress for a log, where no bar is drawn."""
    if not err.is_terminal:
        err.print(title)


@contextmanager
def stage(title: str) -> Iterator[Callable[[float], None]]:
    """A progress bar. Gives the function that takes the fraction done."""
    announce(title)
    with progress() as bars:
        task = bars.add_task(title, total=None)
        yield lambda fraction: bars.update(task, completed=fraction, total=1)
