"""The learning rate's share of its peak, at a time counted in epochs."""

import math

from ...spaces.settings import Settings

WARM_UP_SHARE = 0.1


def constant(epoch: float, settings: Settings) -> float:
    return 1.0


def cosine(epoch: float, settings: Settings) -> float:
    """A linear rise, then half a cosine down to `final_lr_ratio`."""
    progress = epoch / settings.epochs
    if progress < WARM_UP_SHARE:
        return progress / WARM_UP_SHARE
    height = (1 + math.cos(math.pi * (progress - WARM_UP_SHARE) / (1 - WARM_UP_SHARE))) / 2
    return settings.final_lr_ratio + (1 - settings.final_lr_ratio) * height


def exponential(epoch: float, settings: Settings) -> float:
    """Falls to `final_lr_ratio` by `decay_epochs`, and holds there."""
    return float(settings.final_lr_ratio ** min(1, epoch / settings.decay_epochs))
