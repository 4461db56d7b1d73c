"""The files of a run. `docs/runs.md` describes them."""

import io
import os
import tempfile
from collections.abc import Iterator, Mapping, Sequence
from contextlib import contextmanager, suppress
from dataclasses import dataclass
from pathlib import Path
from typing import Any, TextIO

import numpy as np
import pandas as pd
import pyarrow as pa
import pyarrow.parquet as pq
import yaml

from ...cluster.storage import Folder
from ...spaces.errors import InputError, StorageError
from ...spaces.settings import Frozen
from ...trainables.data.cache import Cache
from .choice import Choice, Latencies
from .record import Record

FORMAT_VERSION = 1
MODEL_FOLDERS = ("weights", "predictions", "history")
SIGNATURES = "signatures.safetensors"
# The samples of each of a leave-one-out study's sweeps, as the tables that they read.
LODO_LISTS = "lodo-samples"
# Kept only until the sweep has finished.
CHECKPOINTS, EXCHANGE = ".checkpoints", ".exchange"
# A checkpoint follows each epoch that ends with this much training unsaved.
CHECKPOINT_SECONDS = 5.0
# What a sweep writes before it has read its data.
EARLY_FILES = ("progress.json", "ray.log")


class Manifest(Frozen):
    """`sweep.yaml`."""

    format_version: int = FORMAT_VERSION
    command: str = "sweep"
    data: list[str]
    # Whether copies of a photo were left on both sides of the split.
    leaky: bool = False
    metric: str = "log_loss"
    plugins: dict[str, str] = {}
    seed: int
    classes: list[str]
    data_fingerprint: str
    split_fingerprint: str
    space: dict[str, Any]
    resolved: dict[str, Any]
    versions: dict[str, str]


@dataclass(frozen=True)
class Predictions:
    sample_ids: np.ndarray
    probabilities: np.ndarray

    def of(self, sample_ids: np.ndarray) -> np.ndarray:
        places = pd.Index(self.sample_ids).get_indexer(pd.Index(sample_ids))
        if (places < 0).any():
            raise KeyError(f"no stored prediction for sample {sample_ids[places.argmin()]}")
        return self.probabilities[places]


class RunFolder:
    def __init__(self, location: str | Path) -> None:
        self.name = os.fspath(location)
        self.files = Folder.at(location)

    @property
    def title(self) -> str:
        return self.files.root.rpartition("/")[2]

    @property
    def is_started(self) -> bool:
        return self.files.exists("sweep.yaml")

    def inner_runs(self) -> list["RunFolder"]:
        """The sweeps of `podium lodo`, if this is its folder."""
        names = (name.removesuffix(".parquet") for name in sorted(self.files.names(LODO_LISTS)))
        return [RunFolder(f"{self.name.rstrip('/')}/{name}") for name in names]

    def manifest(self) -> Manifest:
        if not self.is_started:
            for inner in self.inner_runs()[:1]:
                raise InputError(
                    f'"{self.name}" holds several runs; name one, as in "{inner.name}"'
                )
            raise InputError(f'"{self.name}" is not a Podium run: it has no sweep.yaml')
        try:
            stored = yaml.safe_load(self.files.read("sweep.yaml"))
            if stored["format_version"] > FORMAT_VERSION:
                raise InputError(f'"{self.name}" was made by a newer Podium; upgrade to open it')
            return Manifest.model_validate(stored)
        except (yaml.YAMLError, ValueError, KeyError, TypeError):
            raise InputError(f"{self.name}/sweep.yaml is damaged, or is not a run's") from None

    def write_manifest(self, manifest: Manifest) -> None:
        text = yaml.safe_dump(manifest.model_dump(), sort_keys=False, allow_unicode=True)
        self.files.write("sweep.yaml", text.encode())

    def read_table(self, name: str) -> pd.DataFrame:
        return self.read_parquet(name).to_pandas()

    def write_table(self, name: str, table: pd.DataFrame | pa.Table) -> None:
        if isinstance(table, pd.DataFrame):
            table = pa.Table.from_pandas(table, preserve_index=False)
        buffer = io.BytesIO()
        pq.write_table(table, buffer)
        self.files.write(f"{name}.parquet", buffer.getvalue())

    def read_parquet(self, name: str) -> pa.Table:
        return pq.ParquetFile(pa.BufferReader(self.files.read(f"{name}.parquet"))).read()

    def model_ids(self) -> list[str]:
        return [name.removesuffix(".json") for name in self.files.names("records")]

    def has(self, model_id: str) -> bool:
        return self.files.exists(f"records/{model_id}.json")

    def record(self, model_id: str) -> Record:
        return Record.model_validate_json(self.files.read(f"records/{model_id}.json"))

    def weights(self, model_id: str) -> bytes:
        try:
            return self.files.read(f"weights/{model_id}.safetensors")
        except FileNotFoundError:
            raise InputError(
                f"the weights of {model_id} were dropped to save disk; pick an `exportable` row, "
                f"or train it again from `podium spaces --from RUN --model {model_id}`"
            ) from None

    def weighted_ids(self) -> set[str]:
        """The models whose weights are still kept."""
        return {name.removesuffix(".safetensors") for name in self.files.names("weights")}

    def drop_weights(self, model_id: str) -> None:
        self.files.delete(f"weights/{model_id}.safetensors")

    def choice(self) -> Choice:
        return Choice.model_validate_json(self.files.read_if_there("choice.json") or "{}")

    def latencies(self) -> Latencies:
        return Latencies.model_validate_json(self.files.read_if_there("latency.json") or "{}")

    def write_json(self, name: str, content: Frozen) -> None:
        self.files.write(f"{name}.json", content.model_dump_json(indent=1).encode())

    def predictions(self, model_id: str, role: str = "shipped") -> Predictions:
        table = self.read_parquet(f"predictions/{model_id}")
        table = table.filter(table["role"].to_numpy() == role)
        flat = table["probabilities"].combine_chunks().flatten().to_numpy()
        shape = (len(table), -1 if len(table) else 0)
        return Predictions(table["sample_id"].to_numpy(), flat.reshape(shape))

    def backbone_file(self, fingerprint: str, cache: Cache | None = None) -> Path:
        """A stored backbone's weights, on this machine's disk."""
        name = f"backbones/{fingerprint}.safetensors"
        if self.files.is_on_disk:
            return Path(self.files.path(name))
        cache = cache or Cache.from_environment()
        return cache.weights_file(fingerprint, lambda: self.files.read(name))

    def store_backbone(self, fingerprint: str, source: Path) -> None:
        if not self.files.exists(name := f"backbones/{fingerprint}.safetensors"):
            self.files.write(name, source.read_bytes())

    def checkpoint(self, model_id: str) -> bytes | None:
        return self.files.read_if_there(f"{CHECKPOINTS}/{model_id}.safetensors")

    def save_checkpoint(self, model_id: str, content: bytes) -> None:
        self.files.write(f"{CHECKPOINTS}/{model_id}.safetensors", content)

    @contextmanager
    def log(self) -> Iterator[TextIO]:
        """Appends to `ray.log`: line by line on a disk, and at the end of the block on S3."""
        if self.files.is_on_disk:
            # What a full disk keeps out of the log must not hide the error that names it.
            file = Path(self.files.path("ray.log")).open("a", 1, errors="backslashreplace")  # noqa: SIM115
            try:
                yield file
            finally:
                with suppress(OSError):
                    file.close()
            return
        with tempfile.TemporaryFile("w+", errors="backslashreplace") as file:
            try:
                yield file
            finally:
                file.seek(0)
                with suppress(StorageError):
                    earlier = self.files.read_if_there("ray.log") or b""
                    self.files.write("ray.log", earlier + file.read().encode())

    def commit(
        self,
        record: Record,
        weights: bytes | None = None,
        predictions: Mapping[str, Predictions] | None = None,
        history: Sequence[Mapping[str, float]] = (),
    ) -> None:
        """Store a model. Its record goes last: without that, the other files count for nothing."""
        model_id = record.model_id
        if self.has(model_id):
            return
        if weights is not None:
            self.files.write(f"weights/{model_id}.safetensors", weights)
        if predictions:
            tables = [_prediction_table(model_id, *each) for each in predictions.items()]
            self.write_table(f"predictions/{model_id}", pa.concat_tables(tables))
        if history:
            epochs = [{"model_id": model_id, **epoch} for epoch in history]
            self.write_table(f"history/{model_id}", pa.Table.from_pylist(epochs))
        self.write_json(f"records/{model_id}", record)
        if record.fit_seconds > CHECKPOINT_SECONDS:
            self.files.delete(f"{CHECKPOINTS}/{model_id}.safetensors")

    def forget(self, model_id: str) -> None:
        self.files.delete(f"records/{model_id}.json")

    def delete_temporary(self) -> None:
        for subfolder in (CHECKPOINTS, EXCHANGE):
            self.files.delete_folder(subfolder)

    def delete_unstarted(self) -> None:
        """Remove every trace of a sweep that was refused."""
        self.delete_temporary()
        for name in EARLY_FILES:
            self.files.delete(name)
        if self.files.is_on_disk:
            with suppress(OSError):
                os.rmdir(self.files.root)

    def delete_uncommitted(self) -> None:
        """Remove what a killed worker left of a model that has no record."""
        committed = set(self.model_ids())
        for subfolder in ("", "records", "backbones", CHECKPOINTS, *MODEL_FOLDERS):
            self.files.delete_unfinished(subfolder)
        for subfolder in MODEL_FOLDERS:
            for name in self.files.names(subfolder):
                model_id, _, suffix = name.partition(".")
                is_ours = len(model_id) == 16 and suffix in ("parquet", "safetensors")
                if is_ours and model_id not in committed:
                    self.files.delete(f"{subfolder}/{name}")


def _prediction_table(model_id: str, role: str, predictions: Predictions) -> pa.Table:
    count, classes = predictions.probabilities.shape
    offsets = np.arange(count + 1, dtype=np.int32) * classes
    values = predictions.probabilities.astype(np.float32).ravel()
    return pa.table(
        {
            "model_id": pa.array([model_id] * count, pa.string()),
            "sample_id": pa.array(predictions.sample_ids.tolist(), pa.string()),
            "role": pa.array([role] * count, pa.string()),
            "probabilities": pa.ListArray.from_arrays(offsets, values),
        }
    )
