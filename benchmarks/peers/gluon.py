"""AutoGluon's MultiModalPredictor. This runs in AutoGluon's own environment, without Podium.

python gluon.py search TABLE FOLDER SECONDS SEED    (0 seconds is no limit)
python gluon.py predict PHOTOS FOLDER
"""

import sys
import time
from pathlib import Path

import pandas as pd
from autogluon.multimodal import MultiModalPredictor


def search(table: Path, folder: Path, seconds: int, seed: int) -> None:
    """Writes its labels for the test rows, and when the fit ended."""
    rows = pd.read_csv(table, dtype=str)
    rows["image"] = [str((table.parent / path).absolute()) for path in rows["path"]]
    train, val, test = (
        rows.loc[rows["split"] == split, ["image", "label"]] for split in ("train", "val", "test")
    )
    predictor = MultiModalPredictor("label", presets="medium_quality", path=str(folder / "model"))
    predictor.fit(train, tuning_data=val, time_limit=seconds or None, seed=seed)
    found = {"row": test.index, "ended": time.time(), "predicted": predictor.predict(test)}
    pd.DataFrame(found).to_csv(folder / "test.csv", index=False)


def predict(photos: Path, folder: Path) -> None:
    paths = pd.DataFrame({"image": sorted(map(str, photos.absolute().glob("*/*")))})
    MultiModalPredictor.load(str(folder / "model")).predict_proba(paths).to_csv(folder / "all.csv")


if __name__ == "__main__":
    work, data, folder, *numbers = sys.argv[1:]
    {"search": search, "predict": predict}[work](Path(data), Path(folder), *map(int, numbers))
