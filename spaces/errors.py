"""The errors that Podium reports as a plain message."""

from collections.abc import Iterable
from difflib import get_close_matches


class PodiumError(Exception):
    """Something went wrong that the message explains in full."""

    exit_code = 1


class InputError(PodiumError):
    """The user's data, space or options cannot be used as they are."""

    exit_code = 2


class StorageError(PodiumError):
    """A disk is full or a store cannot be reached. That is no fault of the model or the file."""


def suggestion(word: object, valid: Iterable[str]) -> str:
    """Point from a mistyped word to the nearest valid one."""
    nearest = get_close_matches(str(word).lower(), list(valid), n=1, cutoff=0)
    return f'did you mean "{nearest[0]}"?'
