"""Keep Python's garbage collector out of start-up, where it takes a quarter of torch's import."""

import gc

_USUAL = gc.get_threshold()
# For a Ray runtime environment.
WORKER_HOOK = {"worker_process_setup_hook": f"{__name__}.collect_seldom"}


def collect_seldom() -> None:
    gc.set_threshold(200_000, 20, 20)


def collect_as_usual() -> None:
    """Once the imports are done: a cycle that waits may hold a model's memory."""
    gc.freeze()
    gc.set_threshold(*_USUAL)
