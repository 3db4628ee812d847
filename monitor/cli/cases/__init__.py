"""`monitor cases`"""

from typer import Typer

from monitor.cli.cases import acting, reporting

cases = Typer(help="List cases, decide them, and export the record.", no_args_is_help=True)
cases.command("list")(reporting.list_)
for command in (
    *(reporting.show, acting.take, acting.assign, acting.note, acting.mute, acting.watch, acting.close, acting.reopen),
    *(reporting.export, reporting.decisions),
):
    cases.command()(command)
