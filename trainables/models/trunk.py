"""What names a frozen backbone and its input, and what was measured of it. Needs no torch."""

from typing import Any

from ...spaces.settings import Frozen, Precision


class Trunk(Frozen):
    """Everything that a frozen backbone's features depend on, besides the photo and the view."""

    backbone: str
    # The fingerprint of the weights' file.
    weights: str
    # Photos are decoded to `pack_size`, and then scaled on the device to `image_size`.
    pack_size: int
    image_size: int
    crop: str
    precision: Precision
    # The fingerprint of the plug-in that defines the backbone, if one does.
    plugin: str = ""

    @property
    def content(self) -> dict[str, Any]:
        return self.model_dump(exclude_defaults=True)


class Cost(Frozen):
    """What one part of a model costs to serve."""

    latency_ms: float
    size_mb: float
    parameters: int
    # Where the latency was measured.
    device: str


class Profile(Frozen):
    """A backbone as measured on one worker's share of the machine."""

    image_size: int
    can_cut: bool
    # Seconds per photo of a forward pass, in batches.
    lower_seconds: float
    upper_seconds: float
    lower: Cost
    upper: Cost
    # Bytes per photo that training keeps of each half for its backward pass.
    lower_kept_bytes: float
    upper_kept_bytes: float
    # The memory of the process that measured this.
    host_bytes: float
    # Bytes per photo of each tap that can be cached.
    tap_bytes: dict[str, int]

    @property
    def seconds(self) -> float:
        return self.lower_seconds + self.upper_seconds
