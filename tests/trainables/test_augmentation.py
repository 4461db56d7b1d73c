import numpy as np
import pytest
import torch

from podium.spaces.choices import AUGMENTATIONS
from podium.trainables.training.augmentation import FLIP, Augmentation, augment

IMAGES = torch.rand(12, 3, 16, 16, generator=torch.Generator().manual_seed(0))
KEYS = np.arange(12, dtype=np.uint64) + np.uint64(2**63)


@pytest.mark.parametrize("name", [name for name in AUGMENTATIONS if name != "none"])
def test_a_view_depends_on_photo_and_seed_but_not_on_its_batch(name, device):
    how, views, images = AUGMENTATIONS.load(name), np.arange(12) % 3, IMAGES.to(device)
    together = augment(images, how, KEYS, views, 0)
    alone = [augment(images[[i]], how, KEYS[[i]], views[[i]], 0) for i in range(12)]
    torch.testing.assert_close(together, torch.cat(alone))
    assert torch.equal(together[views == 0], images[views == 0])
    assert not torch.allclose(together, augment(images, how, KEYS, views, 1), atol=0.01)


def test_flips_and_quarter_turns_move_pixels_exactly():
    def outcomes(how, options):
        changed = augment(IMAGES, how, KEYS, np.ones(12, int), 0)
        close = [(changed - option).abs().amax((1, 2, 3)) < 1e-4 for option in options]
        return torch.stack(close)

    flips = outcomes(FLIP, [IMAGES, IMAGES.flip(3)])
    turns = outcomes(Augmentation(quarter_turns=True), [IMAGES.rot90(k, (2, 3)) for k in range(4)])
    assert flips.any(0).all() and flips.any(1).all()
    assert turns.any(0).all() and turns.any(1).sum() > 2


def test_hue_leaves_grey_alone_and_brightness_keeps_its_bounds():
    grey = torch.full((12, 3, 4, 4), 0.5)
    changed = augment(grey, Augmentation(brightness=0.2, hue_degrees=40), KEYS, np.ones(12, int), 0)
    assert changed.std(dim=1).max() < 1e-6
    assert 0.4 <= changed.min() < 0.48 and 0.52 < changed.max() <= 0.6
