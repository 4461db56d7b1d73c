"""The photos that a model was trained or chosen on, so that copies of them can be recognised."""

from dataclasses import dataclass
from pathlib import Path

import numpy as np
import pandas as pd

from ...spaces.errors import InputError
from ...trainables.data.copies.matching import copies_among
from ...trainables.data.copies.signatures import from_bytes, to_bytes
from .bundle import Stored

SIGNATURES = "signatures.safetensors"


@dataclass(frozen=True)
class Seen:
    sample_ids: pd.Series
    # A user may delete these from a bundle, since they show the photos' outlines.
    signatures: np.ndarray | None

    @classmethod
    def of(cls, stored: Stored) -> "Seen":
        try:
            samples = stored.folder.read_table("seen" if stored.is_bundle else "samples")
        except FileNotFoundError:
            raise InputError(
                f'"{stored.folder.name}" lacks its list of training photos; copy it again'
            ) from None
        rows = slice(None) if stored.is_bundle else (samples["split"] != "test").to_numpy()
        content = stored.folder.files.read_if_there(SIGNATURES)
        return cls(samples["sample_id"][rows], from_bytes(content)[rows] if content else None)

    def write(self, bundle: Path) -> None:
        self.sample_ids.to_frame().to_parquet(bundle / "seen.parquet", index=False)
        if self.signatures is not None:
            (bundle / SIGNATURES).write_bytes(to_bytes(self.signatures))

    def copies(self, sample_ids: pd.Series, signatures: np.ndarray) -> tuple[np.ndarray, ...]:
        """Which of some new photos are identical to one of these, and which are near copies."""
        identical = sample_ids.isin(self.sample_ids).to_numpy()
        near = np.zeros_like(identical)
        if self.signatures is not None and not identical.all():
            near[~identical] = copies_among(signatures[~identical], self.signatures) >= 0
        return identical, near
