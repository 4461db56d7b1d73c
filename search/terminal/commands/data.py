"""The commands about data and caches, and the reading options that other commands share."""

import inspect
from collections.abc import Callable
from typing import Annotated, Any

import typer

Data = Annotated[
    list[str],
    typer.Argument(
        metavar="DATA...", help="Class folders, or a CSV, TSV or Parquet table; one or several."
    ),
]


def _text(metavar: str, help: str) -> tuple[Any, None]:
    return Annotated[str | None, typer.Option(metavar=metavar, help=help)], None


# The fields of `DataOptions`, which is too slow to import for `--help`.
_READING: dict[str, tuple[Any, object]] = {
    "path_column": _text("NAME", "The table's column of files or ids, if it is not plain."),
    "label_column": _text("NAME", "The table's column of classes, if it is not plain."),
    "group_column": _text("NAME", "The table's column of groups. Default: group."),
    "images": _text("FOLDER", "Where a table's images are. Default: the table's folder."),
    "group_by": _text(
        "PATTERN", "Keep files together when this regular expression finds the same in their names."
    ),
    "allow_leaks": (
        Annotated[
            bool,
            typer.Option(
                "--allow-leaks",
                help="Let copies cross splits, to reproduce a paper. Marks the run.",
            ),
        ],
        False,
    ),
}


def reading_options(*, without: tuple[str, ...] = ()) -> Callable[[Any], Any]:
    """Give a command the options of `DataOptions`, which it receives in its `**reading`."""

    def extend(command: Any) -> Any:
        signature = inspect.signature(command)
        own = [each for each in signature.parameters.values() if each.kind != each.VAR_KEYWORD]
        added = [
            inspect.Parameter(
                name, inspect.Parameter.KEYWORD_ONLY, default=default, annotation=hint
            )
            for name, (hint, default) in _READING.items()
            if name not in without
        ]
        command.__signature__ = signature.replace(parameters=[*own, *added])
        command.__annotations__ = {each.name: each.annotation for each in (*own, *added)}
        return command

    return extend


COMMANDS: list[Callable[..., None]] = []
