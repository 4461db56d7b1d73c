"""One ONNX graph for a whole model, checked against PyTorch."""

import json
import logging
import os
import warnings
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from importlib.util import find_spec
from pathlib import Path

import numpy as np
import torch
from torch import Tensor, nn

from ...spaces.errors import InputError, PodiumError
from .predictor import Pixels, Predictor, Square, probabilities

OUTPUT = "probabilities"
OPSET = 18
TOLERANCE = 1e-4
# Protocol buffers end at 2 GB. Weights beyond this go into a second file, beside the graph.
MOST_INLINE_BYTES = 1.5e9

# ONNX Runtime otherwise reports to its makers, from the moment that anything imports it.
os.environ["ORT_DISABLE_TELEMETRY"] = "1"


def require_onnx() -> None:
    for package in ("onnx", "onnxscript", "onnxruntime"):
        if find_spec(package) is None:
            raise InputError(f'--onnx needs {package}; run: pip install "podium[onnx]"')


def input_name(square: Square) -> str:
    return f"pixels_{square.side}_{square.crop}"


class _Graph(nn.Module):
    def __init__(self, predictor: Predictor) -> None:
        super().__init__()
        self.predictor = predictor

    def forward(self, pixels: Sequence[Tensor]) -> Tensor:
        outputs = self.predictor.outputs(dict(zip(self.predictor.squares, pixels, strict=True)))
        return probabilities(self.predictor.rule, outputs)


def write_graph(predictor: Predictor, file: Path, classes: Sequence[str]) -> None:
    """The predictor must be on the CPU, in float32."""
    from onnx_ir.passes.common import ClearMetadataAndDocStringPass
    from onnxscript.optimizer import fold_constants, remove_unused_nodes

    example = list(predictor.upload(predictor.blank(2)).values())
    batch = torch.export.Dim("batch")
    try:
        with _quietly(), torch.no_grad():
            program = torch.onnx.export(
                _Graph(predictor).eval(),
                (example,),
                input_names=[input_name(square) for square in predictor.squares],
                output_names=[OUTPUT],
                dynamic_shapes=([{0: batch}] * len(example),),
                opset_version=OPSET,
                # Its rewriting would double the time, and every runtime does its own.
                optimize=False,
                verbose=False,
            )
    except torch.onnx.OnnxExporterError as error:
        raise PodiumError(f"this model has no ONNX form: {_gist(error)}") from error
    assert program is not None
    with _quietly():
        fold_constants(program.model)
        remove_unused_nodes(program.model)
    # The exporter notes a stack trace on every node, with this machine's paths in it.
    ClearMetadataAndDocStringPass()(program.model)
    program.model.metadata_props["classes"] = json.dumps(list(classes))
    weights = [value.const_value for value in program.model.graph.initializers.values()]
    size = sum(tensor.nbytes for tensor in weights if tensor is not None)
    program.save(file, external_data=size > MOST_INLINE_BYTES)


def run_graph(file: Path, batches: Sequence[Pixels]) -> list[np.ndarray]:
    import onnxruntime

    onnxruntime.disable_telemetry_events()  # in case the caller imported it first
    options = onnxruntime.SessionOptions()
    options.intra_op_num_threads, options.log_severity_level = torch.get_num_threads(), 4
    feeds = [{input_name(square): batch[square] for square in batch} for batch in batches]
    try:
        session = onnxruntime.InferenceSession(file, options, providers=["CPUExecutionProvider"])
        return [session.run([OUTPUT], feed)[0] for feed in feeds]
    except Exception as error:  # ONNX Runtime's errors share no base class
        raise PodiumError(f"the ONNX graph does not run: {_gist(error)}") from error


def check_graph(predictor: Predictor, file: Path, pixels: Pixels) -> float:
    """The largest difference in a probability, in a batch of one and in the whole batch."""
    expected, first = predictor(pixels), {square: pixels[square][:1] for square in pixels}
    found = np.concatenate(run_graph(file, [first, pixels]))
    worst = float(np.abs(found - np.concatenate([expected[:1], expected])).max())
    if not worst <= TOLERANCE:
        raise PodiumError(
            f"the ONNX graph's probabilities differ from PyTorch's by {worst:.2g}, "
            f"more than the {TOLERANCE} allowed"
        )
    return worst


def _gist(error: BaseException) -> str:
    while error.__cause__:
        error = error.__cause__
    return str(error).strip().partition("\n")[0][:300]


@contextmanager
def _quietly() -> Iterator[None]:
    """The exporter warns of its own internals, about which a user can do nothing."""
    before = logging.root.manager.disable
    logging.disable(logging.WARNING)
    try:
        with warnings.catch_warnings(action="ignore"):
            yield
    finally:
        logging.disable(before)
