"""Attention over a `[batch, channels, height, width]` feature map.

CBAM is from Woo et al., 2018. LGF-CBAM is from Techie-Menson et al., 2026
(doi:10.1371/journal.pone.0348147).
"""

import torch
from torch import Tensor, nn

Activation = type[nn.Module]


def _mlp(inputs: int, hidden: int, outputs: int, activation: Activation) -> nn.Module:
    hidden = max(1, hidden)
    return nn.Sequential(nn.Linear(inputs, hidden), activation(), nn.Linear(hidden, outputs))


class NoAttention(nn.Identity):
    pass


class Cbam(nn.Module):
    """Channel attention, then spatial attention."""

    def __init__(self, channels: int, reduction: int, activation: Activation) -> None:
        super().__init__()
        self.channel_mlp = _mlp(channels, channels // reduction, channels, activation)
        self.spatial_conv = nn.Conv2d(2, 1, kernel_size=7, padding=3)

    def by_channel(self, x: Tensor) -> Tensor:
        scores = self.channel_mlp(x.mean(dim=(2, 3))) + self.channel_mlp(x.amax(dim=(2, 3)))
        return x * scores.sigmoid()[:, :, None, None]

    def by_position(self, x: Tensor) -> Tensor:
        summary = torch.stack([x.mean(dim=1), x.amax(dim=1)], dim=1)
        return x * self.spatial_conv(summary).sigmoid()

    def forward(self, x: Tensor) -> Tensor:
        return self.by_position(self.by_channel(x))


class LgfCbam(Cbam):
    """Both attentions side by side, mixed by a gate that is computed for each photo."""

    serial = False

    def __init__(self, channels: int, reduction: int, activation: Activation) -> None:
        super().__init__(channels, reduction, activation)
        self.gate = _mlp(2 * channels, channels // reduction, 2, activation)

    def forward(self, x: Tensor) -> Tensor:
        channel = self.by_channel(x)
        spatial = self.by_position(channel if self.serial else x)
        summary = torch.cat([channel.mean(dim=(2, 3)), spatial.mean(dim=(2, 3))], dim=1)
        alpha, beta = self.gate(summary).softmax(dim=1)[:, :, None, None, None].unbind(dim=1)
        return alpha * channel + beta * spatial


class SerialLgfCbam(LgfCbam):
    """The paper's pseudocode, whose spatial branch reads the channel branch's output."""

    serial = True
