"""The `podium` command. Heavy imports wait for the command that needs them."""

import atexit
import gc
import sys

import typer

from ...cluster.garbage import collect_seldom
from .commands import data, picking, results, searching, shipping

app = typer.Typer(
    help="Search for the best image classifier or ensemble for your photos.",
    no_args_is_help=True,
    add_completion=False,
    pretty_exceptions_enable=False,
    rich_markup_mode=None,
)
for topic in (searching, data, results, picking, shipping):
    for command in topic.COMMANDS:
        app.command()(command)


def main() -> None:
    from ...trainables.allocator import keep_freed_memory

    collect_seldom()
    # Or the interpreter would search all of torch for cycles as it ends.
    atexit.register(gc.freeze)
    keep_freed_memory()
    sys.stdout.reconfigure(errors="backslashreplace")  # type: ignore[union-attr]
    app()
