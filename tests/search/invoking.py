"""Run a command in this process, which spares the seconds that a new one takes."""

from typer.testing import CliRunner

from podium.search.terminal.cli import app


def invoke(*arguments, expect=0, columns=None):
    """With `columns`, as in a terminal of that width."""
    env = {"TTY_COMPATIBLE": "1" if columns else "0", "TERM": "xterm", "COLUMNS": str(columns)}
    done = CliRunner().invoke(app, list(map(str, arguments)), env=env, catch_exceptions=False)
    assert done.exit_code == expect, done.stderr
    done.lines = done.stdout.replace("\x1b[1m", "").replace("\x1b[0m", "").splitlines()
    return done
