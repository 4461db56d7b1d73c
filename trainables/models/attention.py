"""Attention over a `[batch, channels, height, width]` feature map.

CBAM is from Woo et al., 2018. LGF-CBAM is from Techie-Menson et al., 2026
(doi:10.1371/journal.pone.0348147).

Each multiplies the map by gains that are a product of two thin matrices, one over positions and
one over channels. Working with those spares nearly every copy of the map.
"""

import torch
from torch import Tensor, nn

Activation = type[nn.Module]


def _mlp(inputs: int, hidden: int, outputs: int, activation: Activation) -> nn.Module:
    hidden = max(1, hidden)
    return nn.Sequential(nn.Linear(inputs, hidden), activation(), nn.Linear(hidden, outputs))


class NoAttention(nn.Identity):
    pass


def _by_position(x: Tensor) -> Tensor:
    """`[batch, positions, channels]`, which is how a channels-last map lies in memory."""
    return x.flatten(2).mT


class Cbam(nn.Module):
    """Channel attention, then spatial attention."""

    # Whether the spatial attention reads the channel attention's output.
    serial = True

    def __init__(self, channels: int, reduction: int, activation: Activation) -> None:
        super().__init__()
        self.channel_mlp = _mlp(channels, channels // reduction, channels, activation)
        self.spatial_conv = nn.Conv2d(2, 1, kernel_size=7, padding=3)

    def _branches(self, x: Tensor) -> tuple[Tensor, Tensor, Tensor]:
        """The gains of the positions and of the channels, and the channels' means."""
        x_bnc = _by_position(x)
        means_b1c = x_bnc.mean(dim=1, keepdim=True)
        pooled_b2c = torch.cat([means_b1c, x_bnc.amax(dim=1, keepdim=True)], dim=1)
        channel_b1c = self.channel_mlp(pooled_b2c).sum(dim=1, keepdim=True).sigmoid()
        if self.serial:
            peaks = (x_bnc.detach() * channel_b1c.detach()).max(dim=2).indices[:, :, None]
            highest = x_bnc.gather(2, peaks).mT * channel_b1c.gather(2, peaks.mT)
            summary = torch.cat([channel_b1c @ x_bnc.mT / x.shape[1], highest], dim=1)
        else:
            summary = torch.stack([x_bnc.mean(dim=2), x_bnc.amax(dim=2)], dim=1)
        position_b1n = self.spatial_conv(summary.unflatten(2, x.shape[2:])).flatten(2).sigmoid()
        return position_b1n, channel_b1c, means_b1c

    def _gains(self, x: Tensor) -> tuple[Tensor, Tensor]:
        position_b1n, channel_b1c, _ = self._branches(x)
        return position_b1n, channel_b1c

    def forward(self, x: Tensor) -> Tensor:
        positions_brn, channels_brc = self._gains(x)
        return x * (positions_brn.mT @ channels_brc).mT.unflatten(2, x.shape[2:])

    def average(self, x: Tensor) -> Tensor:
        """The mean of `forward` over the positions."""
        positions_brn, channels_brc = self._gains(x)
        return ((positions_brn @ _by_position(x)) * channels_brc).sum(1) / positions_brn.shape[2]


class LgfCbam(Cbam):
    """Both attentions side by side, mixed by a gate that is computed for each photo."""

    serial = False

    def __init__(self, channels: int, reduction: int, activation: Activation) -> None:
        super().__init__(channels, reduction, activation)
        self.gate = _mlp(2 * channels, channels // reduction, 2, activation)

    def _gains(self, x: Tensor) -> tuple[Tensor, Tensor]:
        position_b1n, channel_b1c, means_b1c = self._branches(x)
        before_b1c = channel_b1c if self.serial else torch.ones_like(channel_b1c)
        spatial_means = before_b1c * (position_b1n @ _by_position(x)) / position_b1n.shape[2]
        mix_b21 = (
            self.gate(torch.cat([channel_b1c * means_b1c, spatial_means], dim=2)).softmax(2).mT
        )
        positions_b2n = torch.cat([torch.ones_like(position_b1n), position_b1n], dim=1)
        return mix_b21 * positions_b2n, torch.cat([channel_b1c, before_b1c], dim=1)


class SerialLgfCbam(LgfCbam):
    """The paper's pseudocode, whose spatial branch reads the channel branch's output."""

    serial = True


FACTORED = (Cbam, LgfCbam, SerialLgfCbam)
