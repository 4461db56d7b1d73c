"""A bundle's model card, in Markdown."""

import html
import re
from collections import Counter
from collections.abc import Iterable, Mapping, Sequence

import pandas as pd
import timm

from ...spaces.choices import BACKBONES
from ...trainables.inference.graph import OPSET, OUTPUT
from ...trainables.scorecard import Scorecard
from ..runs.folder import SIGNATURES
from ..terminal.text import one_line
from .bundle import CONTENTS, GRAPH, LEAKY, Contents

# An underscore within a word is no markup.
_MARKUP = re.compile(r"[\\`*\[\]|~$]|:(?=\S)|(?<![^\W_])_|_(?![^\W_])|(?<=www)\.")

_FEEDING = f"""\
```python
import json

import numpy as np
import onnxruntime
from PIL import Image, ImageOps

about = json.load(open("{CONTENTS}", encoding="utf-8"))
session = onnxruntime.InferenceSession("{GRAPH}")


def square(path, side, crop):
    with Image.open(path) as image:
        image.draft("RGB", (side, side))
        image = ImageOps.exif_transpose(image).convert("RGB")
    size, bicubic = (side, side), Image.Resampling.BICUBIC
    if crop == "center":
        return ImageOps.fit(image, size, bicubic)
    if crop == "pad":
        return ImageOps.pad(image, size, bicubic, color=(128, 128, 128))
    return image.resize(size, bicubic)


def predict(paths):
    feed = {{
        each["name"]: np.stack([square(path, each["side"], each["crop"]) for path in paths])
        for each in about["inputs"]
    }}
    probabilities = session.run(None, feed)[0]
    return [about["classes"][best] for best in probabilities.argmax(axis=1)], probabilities
```"""


def licences(contents: Contents) -> dict[str, str]:
    """The terms of the weights that each backbone started from, as timm lists them."""
    found = {}
    for record in contents.records.values():
        if not (settings := record.settings):
            continue
        name = settings.backbone
        if settings.weights == "random":
            found[f"{name}, random"] = "none: no pretrained weights"
        elif name in BACKBONES and settings.weights == "hub":
            found[f"{name}, from a plug-in"] = "unknown: the terms of its source apply"
        elif settings.weights != "hub":
            found[f"{name}, from {settings.weights}"] = "unknown: the terms of that file apply"
        else:
            config = timm.models.get_pretrained_cfg(name)
            licence = (config and config.license) or "unknown: see its page"
            limit = " (non-commercial)" * bool(re.search(r"\bnc\b|noncommercial", licence.lower()))
            page = config and config.hf_hub_id
            found[f"{name}, from huggingface.co/{page}" if page else name] = licence + limit
    return found


def model_card(
    contents: Contents, test: Scorecard, counts: Mapping[str, int], onnx_difference: float | None
) -> str:
    record = contents.records[contents.model_id]
    kind = f"{record.kind} ensemble" if record.members else "single network"
    blocks = [
        f"# Image classifier {contents.model_id}",
        f"A {_text(kind)} for {len(contents.classes)} classes, made by Podium "
        f"{contents.versions['podium']} from {counts['train']:,} training and {counts['val']:,} "
        "validation photos. It gives every photo one of these classes, even a photo of something "
        "else. Its scores hold for photos like those; check it on yours with `podium evaluate`.",
        *_use(contents),
        *_scores(contents, test, counts["test"]),
        *_networks(contents),
        "## Licences",
        _table(["Starting weights", "Licence"], licences(contents).items()),
        "These are the licences that timm lists. The data that the weights were pretrained on, "
        "such as ImageNet, and this model's own training photos may have terms of their own.",
        "## What it holds of the training photos",
        "No photo and no file name. So that `podium evaluate` can leave out copies, `seen.parquet` "
        f"has a hash of each training and validation photo, and `{SIGNATURES}` how strong its "
        "coarse patterns are, but not where they lie. Whoever has a photo can tell if it was used.",
        *([] if onnx_difference is None else _onnx(contents, onnx_difference)),
    ]
    return "\n\n".join(blocks) + "\n"


def _use(contents: Contents) -> list[str]:
    blocks = ["## Use", "```sh\npodium predict THIS_FOLDER PHOTOS/\n```"]
    if contents.plugins:
        files = ", ".join(_text(f"plugins/{name}.py") for name in contents.plugins)
        blocks.append(
            f"This model needs plug-in code, which is never run unasked: {files}. "
            "Read each file, and then add it with `--plugin FILE`."
        )
    return blocks


def _scores(contents: Contents, test: Scorecard, count: int) -> list[str]:
    overall = [
        (metric, contents.scores.get(f"val_{metric}"), value, f"{low:.3f} to {high:.3f}")
        for metric, value, low, high in test.overall.itertuples(index=False)
    ]
    return [
        "## Scores (leaky)" if contents.leaky else "## Scores",
        *[f"**{LEAKY}**"] * contents.leaky,
        f"The model was chosen and calibrated on the validation photos. The {count:,} test photos "
        "had no part in that. Intervals come from a bootstrap over groups.",
        _table(["Metric", "Validation", "Test", "95% interval"], overall),
        "On the test photos, in the order of the model's outputs:",
        _table(
            ["Class", "Precision", "Recall", "F1", "False-positive rate", "Photos"],
            test.per_class[["class", "precision", "recall", "f1", "fpr", "support"]].to_numpy(),
        ),
    ]


def _networks(contents: Contents) -> list[str]:
    record = contents.records[contents.model_id]
    kinds = Counter(
        (each.backbone, each.depth, each.attention, each.pooling, each.image_size, each.crop)
        for each in (member.settings for member in contents.records.values())
        if each
    )
    options = "".join(f", {name} {value}" for name, value in record.options.items())
    joined = f"The members' probabilities are joined by {_text(record.kind + options)}. "
    return [
        "## Networks",
        _table(
            ["Count", "Backbone", "Depth", "Attention", "Pooling", "Pixels", "Crop"],
            [(count, *kind) for kind, count in kinds.items()],
        ),
        f"{joined if record.members else ''}The logits are divided by a temperature of "
        f"{record.temperature:.3f}. `{CONTENTS}` has every setting, and each backbone's "
        "normalisation.",
    ]


def _onnx(contents: Contents, difference: float) -> list[str]:
    inputs = [
        (each.name, f"uint8, batch x {each.side} x {each.side} x 3", f"RGB, crop {each.crop}")
        for each in contents.inputs
    ]
    output = (OUTPUT, f"float32, batch x {len(contents.classes)}", "The output, calibrated")
    return [
        "## ONNX",
        f"`{GRAPH}` (opset {OPSET}) is the whole model, with its scaling and normalisation, and "
        f"needs neither Podium nor any plug-in. If there is a `{GRAPH}.data`, keep the two "
        f"together. On export its probabilities were within {difference:.1e} of PyTorch's.",
        _table(["Name", "Type and shape", "Holds"], [*inputs, output]),
        "Feed every input the same photos, each made square like this:",
        _FEEDING,
        "Another decoder or resizing filter moves the probabilities a little. Podium also lays "
        "transparent photos on white, and keeps the upper 8 bits of 16. ONNX Runtime sends "
        "telemetry to its makers unless `ORT_DISABLE_TELEMETRY=1` is set.",
    ]


def _text(value: object) -> str:
    """Users' text stays text."""
    if not isinstance(value, str) and pd.isna(value):
        return ""
    text = f"{value:.3f}" if isinstance(value, float) else one_line(value)
    return html.escape(_MARKUP.sub(r"\\\g<0>", text), quote=False)


def _table(headings: Sequence[str], rows: Iterable[Iterable[object]]) -> str:
    lines = [headings, ["---"] * len(headings), *([_text(cell) for cell in row] for row in rows)]
    return "\n".join(f"| {' | '.join(cells)} |" for cells in lines)
