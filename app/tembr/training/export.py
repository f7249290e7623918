"""Turns a trained network into the ONNX graph that serving runs."""

import io
import logging
import tempfile
import warnings
from collections.abc import Iterable
from pathlib import Path

import onnx
import torch
from onnxruntime import quantization

from tembr.core.sound.filterbank import BUILT_IN_FRONT_END
from tembr.core.types import Floats

# Seven-bit weights, because processors without VNNI overflow on eight.
_WEIGHTS = {"per_channel": True, "reduce_range": True, "weight_type": quantization.QuantType.QInt8}


def onnx_graph(network: torch.nn.Module) -> bytes:
    buffer = io.BytesIO()
    with warnings.catch_warnings(action="ignore"):  # the newer exporter needs more packages
        torch.onnx.export(
            network.eval(),
            (torch.randn(1, 200, BUILT_IN_FRONT_END.bands),),
            buffer,  # type: ignore[arg-type]
            input_names=["log_mel"],
            output_names=["output"],
            dynamic_axes={"log_mel": {1: "frames"}},
            opset_version=17,
            dynamo=False,
        )
    return buffer.getvalue()


class _Examples:
    def __init__(self, log_mels: Iterable[Floats]) -> None:
        self._feeds = ({"log_mel": log_mel[None]} for log_mel in log_mels)

    def get_next(self) -> dict[str, Floats] | None:
        return next(self._feeds, None)


def in_integers(graph: bytes, log_mels: Iterable[Floats]) -> bytes:
    """The voiceprint graph in 8-bit arithmetic, which runs about twice as fast.

    The stem's ranges are fixed from the examples, and the matrix products find theirs as they run.
    """
    with tempfile.TemporaryDirectory() as folder:
        exact, folded, stem, whole = (Path(folder, f"{step}.onnx") for step in range(4))
        exact.write_bytes(graph)
        quantization.quant_pre_process(exact, folded, skip_symbolic_shape=True)
        outside_stem = [
            node.name for node in onnx.load(folded).graph.node if "stem" not in node.name
        ]
        quantization.quantize_static(
            folded,
            stem,
            _Examples(log_mels),
            quantization.QuantFormat.QOperator,
            op_types_to_quantize=["Conv", "Relu", "Add"],
            nodes_to_exclude=outside_stem,
            activation_type=quantization.QuantType.QUInt8,
            **_WEIGHTS,
        )
        # The second pass warns of the first, which is as intended.
        logging.root.addFilter(lambda record: "already quantized" not in record.getMessage())
        quantization.quantize_dynamic(
            stem,
            whole,
            op_types_to_quantize=["MatMul"],
            **_WEIGHTS,
        )
        return whole.read_bytes()
