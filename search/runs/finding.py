"""Find the model of a run that a user means."""

from ...spaces.errors import InputError, suggestion
from ..results.board import leaderboard
from .folder import RunFolder


def choose_model(run: RunFolder, wanted: str | None) -> str:
    """A complete model's id, from the start of one. By default the recommended model's."""
    if wanted is None:
        board = leaderboard(run.name)
        if not board["recommended"].any():
            raise InputError(f'"{run.name}" has no finished model yet')
        return str(board.loc[board["recommended"], "model_id"].iloc[0])
    known = run.model_ids()
    found = [model_id for model_id in known if model_id.startswith(wanted)]
    if not found:
        hint = f"; {suggestion(wanted, known)}" if known else ""
        raise InputError(f'--model: "{run.name}" has no model "{wanted}"{hint}')
    if len(found) > 1:
        raise InputError(f'--model: {len(found)} ids start with "{wanted}"; give more of it')
    if (status := run.record(found[0]).status) != "complete":
        raise InputError(f"--model: {found[0]} has no weights, because its status is {status}")
    return found[0]
