"""Puts a graph into 8-bit arithmetic, without PyTorch."""

import logging
import tempfile
from collections.abc import Iterable, Sequence
from pathlib import Path

import numpy as np
import onnx
import onnxruntime
from onnx import numpy_helper
from onnxruntime import quantization

from tembr.core.types import Floats

# Seven-bit weights, because processors without VNNI overflow on eight.
_WEIGHTS = {"per_channel": True, "reduce_range": True, "weight_type": quantization.QuantType.QInt8}
_LARGEST_WEIGHT = 64


class _Examples:
    def __init__(self, log_mels: Iterable[Floats]) -> None:
        self._feeds = ({"log_mel": log_mel[None]} for log_mel in log_mels)

    def get_next(self) -> dict[str, Floats] | None:
        return next(self._feeds, None)


def _channel_means(
    model: onnx.ModelProto, names: list[str], log_mels: Sequence[Floats]
) -> dict[str, Floats]:
    """Of the named values, which have their channels on the second axis."""
    watched = onnx.ModelProto()
    watched.CopyFrom(model)
    watched.graph.output.extend(onnx.ValueInfoProto(name=name) for name in names)
    options = onnxruntime.SessionOptions()
    options.intra_op_num_threads = 1  # so that the sums, and with them the graph, never vary
    session = onnxruntime.InferenceSession(watched.SerializeToString(), options)
    runs = (session.run(names, {"log_mel": log_mel[None]}) for log_mel in log_mels)
    means = [[each.mean(axis=(0, *range(2, each.ndim))) for each in run] for run in runs]
    return dict(zip(names, (np.mean(own, axis=0) for own in zip(*means, strict=True)), strict=True))


def _round_weights(model: onnx.ModelProto, log_mels: Sequence[Floats]) -> None:
    """As the quantiser would, but each bias takes up the mean error that rounding leaves.

    Inputs that come from a ReLU are mostly their mean, so that is most of the error.
    """
    nodes, constants = model.graph.node, {each.name: each for each in model.graph.initializer}
    biases = {node.input[0]: node.input[1] for node in nodes if node.op_type == "Add"}
    products = [node for node in nodes if node.op_type in ("Conv", "MatMul")]
    means = _channel_means(model, sorted({node.input[0] for node in products}), log_mels)
    for node in products:
        is_conv = node.op_type == "Conv"
        weights = constants[node.input[1]]
        bias = constants[node.input[2] if is_conv else biases[node.output[0]]]
        exact = numpy_helper.to_array(weights)
        peaks = np.abs(exact).max(axis=(1, 2, 3) if is_conv else 0, keepdims=True)
        step = np.maximum(peaks, 1e-30) / _LARGEST_WEIGHT
        rounded = np.round(exact / step) * step
        lost = (exact - rounded).sum(axis=(2, 3)).T if is_conv else exact - rounded
        shift = np.einsum("i,ij->j", means[node.input[0]], lost)
        weights.CopyFrom(numpy_helper.from_array(rounded, weights.name))
        bias.CopyFrom(numpy_helper.from_array(numpy_helper.to_array(bias) + shift, bias.name))


def in_integers(model: onnx.ModelProto, log_mels: Sequence[Floats]) -> bytes:
    """The nodes named `stem` get fixed ranges from the examples, and each MatMul finds its own as
    it runs. A Gemm stays exact. Every Conv and MatMul must have a bias."""
    _round_weights(model, log_mels)
    outside_stem = [node.name for node in model.graph.node if "stem" not in node.name]
    products = [node.name for node in model.graph.node if node.op_type == "MatMul"]
    # The quantiser advises on steps that do not apply here.
    logging.root.addFilter(lambda record: "quantization" not in record.pathname)
    with tempfile.TemporaryDirectory() as folder:
        half, whole = Path(folder, "half.onnx"), Path(folder, "whole.onnx")
        quantization.quantize_static(
            model,
            half,
            _Examples(log_mels),
            quantization.QuantFormat.QOperator,
            op_types_to_quantize=["Conv", "Relu", "Add"],
            nodes_to_exclude=outside_stem,
            activation_type=quantization.QuantType.QUInt8,
            **_WEIGHTS,
        )
        quantization.quantize_dynamic(
            half, whole, op_types_to_quantize=["MatMul"], nodes_to_quantize=products, **_WEIGHTS
        )
        return whole.read_bytes()
