"""A model as a bundle or a run keeps it. `docs/shipping.md` describes a bundle's files."""

import json
import os
from collections.abc import Iterable
from dataclasses import dataclass
from graphlib import TopologicalSorter
from typing import Annotated, Self

from pydantic import Field, model_validator

from ...cluster import storage
from ...spaces.errors import InputError
from ...spaces.plugins import read_plugin, require
from ...spaces.settings import Frozen
from ..runs.finding import choose_model
from ..runs.folder import RunFolder
from ..runs.record import Record

FORMAT_VERSION = 1
CONTENTS, CARD, GRAPH = "bundle.json", "README.md", "model.onnx"
LEAKY = (
    "Leaky: this model's run let copies of a photo cross its splits, "
    "so the run's own validation and test scores flatter it."
)

Location = str | os.PathLike[str]
Plugins = Location | Iterable[Location]
# These name files, so they must not be able to name any other.
Fingerprint = Annotated[str, Field(pattern="^[0-9a-f]{16}$")]


class Normalisation(Frozen):
    """Of red, green and blue in [0, 1]."""

    mean: tuple[float, float, float]
    deviation: tuple[float, float, float]


class Input(Frozen):
    """A square that photos are decoded to, and its name in the ONNX graph."""

    name: str
    side: int
    crop: str


class Contents(Frozen):
    """`bundle.json`. A run gives the first part; the rest is added on export."""

    format_version: int = FORMAT_VERSION
    model_id: Fingerprint
    classes: list[str]
    leaky: bool
    plugins: dict[str, str]
    # The model and all its members, with their settings, combining rules and calibration.
    records: dict[Fingerprint, Record]

    inputs: list[Input] = Field(default_factory=list)
    # By backbone, since a later timm may change its mind.
    normalisation: dict[str, Normalisation] = Field(default_factory=dict)
    scores: dict[str, float] = Field(default_factory=dict)
    versions: dict[str, str] = Field(default_factory=dict)

    @model_validator(mode="after")
    def _is_whole(self) -> Self:
        members = {model_id: record.members for model_id, record in self.records.items()}
        if {self.model_id, *TopologicalSorter(members).static_order()} - set(members):
            raise ValueError("a member is missing")
        if not all(name.isalnum() for name in self.frozen_weights):
            raise ValueError("a backbone's file is misnamed")
        return self

    @property
    def frozen_weights(self) -> set[str]:
        """The backbone files that are needed. A model of depth `full` has weights of its own."""
        return {
            record.trunk.weights
            for record in self.records.values()
            if record.trunk and record.settings and record.settings.depth != "full"
        }


@dataclass(frozen=True)
class Stored:
    # A bundle keeps `backbones/` just as a run does.
    folder: RunFolder
    contents: Contents
    is_bundle: bool

    @property
    def record(self) -> Record:
        return self.contents.records[self.contents.model_id]

    def weights(self, model_id: str) -> bytes:
        if self.is_bundle:
            return self.folder.files.read(weights_name(model_id))
        return self.folder.weights(model_id)


def weights_name(model_id: str) -> str:
    return f"weights/{model_id}.safetensors"


def find(source: Location, model: str | None, plugins: Plugins) -> Stored:
    """One model of a run or a bundle. The plug-ins that the user names are run, and no others."""
    folder = RunFolder(os.fspath(source))
    is_bundle = folder.files.exists(CONTENTS)
    if not (is_bundle or folder.is_started):
        if storage.is_file(folder.files.root):
            raise InputError(f'"{folder.name}" is a file; give the folder of a run or a bundle')
        raise InputError(
            f'"{folder.name}" is not a Podium run or bundle: it has no sweep.yaml or {CONTENTS}'
        )
    for plugin in [plugins] if isinstance(plugins, str | os.PathLike) else plugins:
        read_plugin(os.fspath(plugin)).load()
    contents = _of_bundle(folder, model) if is_bundle else _of_run(folder, model)
    require(contents.plugins)
    return Stored(folder, contents, is_bundle)


def _of_run(run: RunFolder, wanted: str | None) -> Contents:
    manifest, model_id = run.manifest(), choose_model(run, wanted)
    records: dict[str, Record] = {}
    waiting = [model_id]
    for each in waiting:
        if each not in records:
            records[each] = run.record(each)
            waiting += records[each].members
    return Contents(
        model_id=model_id,
        classes=manifest.classes,
        leaky=manifest.leaky,
        plugins=records[model_id].plugins,
        records=records,
    )


def _of_bundle(folder: RunFolder, wanted: str | None) -> Contents:
    try:
        stored = json.loads(folder.files.read(CONTENTS))
        if (version := stored["format_version"]) > FORMAT_VERSION:
            raise InputError(
                f'"{folder.name}" is a bundle of format {version}, and this Podium reads up to '
                f"format {FORMAT_VERSION}; upgrade Podium to open it"
            )
        # A record can name a plug-in's parts, which must be known by then.
        require(dict(stored["plugins"]))
        contents = Contents.model_validate(stored)
    except (ValueError, KeyError, TypeError):
        raise InputError(
            f"{folder.name}/{CONTENTS} is damaged, or has settings that only a newer Podium knows"
        ) from None
    if wanted is not None and not contents.model_id.startswith(wanted):
        raise InputError(f'--model: the bundle "{folder.name}" holds only {contents.model_id}')
    return contents
