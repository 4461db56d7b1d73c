"""The photos that a model was trained or chosen on, so that copies of them can be recognised."""

from dataclasses import dataclass
from pathlib import Path

import numpy as np
import pandas as pd

from ...spaces.errors import InputError
from ...trainables.data.copies.strengths import from_bytes, originals, strengths, to_bytes
from ..runs.folder import SIGNATURES
from .bundle import Stored


@dataclass(frozen=True)
class Seen:
    sample_ids: pd.Series
    strengths: np.ndarray

    @classmethod
    def of(cls, stored: Stored) -> "Seen":
        try:
            samples = stored.folder.read_table("seen" if stored.is_bundle else "samples")
            content = stored.folder.files.read(SIGNATURES)
        except FileNotFoundError:
            raise InputError(
                f'"{stored.folder.name}" lacks its list of training photos; copy it again'
            ) from None
        rows = slice(None) if stored.is_bundle else (samples["split"] != "test").to_numpy()
        return cls(samples["sample_id"][rows], from_bytes(content)[rows])

    def write(self, bundle: Path) -> None:
        self.sample_ids.to_frame().to_parquet(bundle / "seen.parquet", index=False)
        (bundle / SIGNATURES).write_bytes(to_bytes(self.strengths))

    def copies(self, sample_ids: pd.Series, signatures: np.ndarray) -> tuple[np.ndarray, ...]:
        """Which of some new photos are identical to one of these, and which are near copies."""
        identical = sample_ids.isin(self.sample_ids).to_numpy()
        return identical, (originals(strengths(signatures), self.strengths) >= 0) & ~identical
