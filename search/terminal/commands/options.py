"""Arguments and options that several commands take."""

import inspect
from collections.abc import Callable
from typing import Annotated, Any

import typer

Command = Callable[..., None]

Run = Annotated[str, typer.Argument(metavar="RUN", help="A sweep's folder or s3:// URI.")]
Model = Annotated[
    str | None, typer.Option("--model", metavar="ID", help="Default: the recommended model.")
]
Plugins = Annotated[
    list[str] | None,
    typer.Option("--plugin", metavar="FILE", help="Run a plug-in that the model needs."),
]


def also_taking(*templates: Callable[..., Any]) -> Callable[[Command], Command]:
    """Give a command the parameters of the templates, which it receives as `**keywords`."""

    def extend(command: Command) -> Command:
        parameters = [
            parameter.replace(kind=parameter.KEYWORD_ONLY)
            for function in (command, *templates)
            for parameter in inspect.signature(function).parameters.values()
            if parameter.kind != parameter.VAR_KEYWORD
        ]
        command.__signature__ = inspect.Signature(parameters)  # type: ignore[attr-defined]
        command.__annotations__ = {each.name: each.annotation for each in parameters}
        return command

    return extend


def limits(
    max_members: Annotated[
        int | None, typer.Option(metavar="N", help="The most networks in the recommended model.")
    ] = None,
    max_latency_ms: Annotated[
        float | None, typer.Option(metavar="X", help="Its most milliseconds for one photo.")
    ] = None,
    max_size_mb: Annotated[
        float | None, typer.Option(metavar="X", help="Its most megabytes of weights.")
    ] = None,
) -> None: ...
