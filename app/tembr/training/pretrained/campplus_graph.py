"""CAM++ written again from the weights of any export, in a form that suits 8-bit arithmetic.

An export keeps time as the last axis, where ONNX Runtime has no fast integer product, and works
out each layer's context mask for every step, though it changes once in a hundred.
"""

from collections.abc import Iterator
from typing import Any, NamedTuple

import numpy as np
import onnx
from numpy.typing import ArrayLike
from onnx import helper, numpy_helper

from tembr.core.types import Floats

_BLOCKS = ((12, 1), (24, 2), (16, 2))  # each one's layers, and their dilation
_SEGMENT_STEPS = 100


class _Layer(NamedTuple):
    """A convolution, or a batch normalisation as a factor and a bias for each channel."""

    weights: Floats
    bias: Floats


def _layers(graph: onnx.GraphProto) -> Iterator[_Layer]:
    """In the order of their use. A convolution includes the normalisation that follows it."""
    values = {each.name: numpy_helper.to_array(each) for each in graph.initializer}
    for node in graph.node:
        if node.op_type == "Constant" and node.attribute[0].name == "value":
            values[node.output[0]] = numpy_helper.to_array(node.attribute[0].t)
        elif node.op_type == "Conv":
            weights, *own = (values[name] for name in node.input[1:])
            yield _Layer(weights, own[0] if own else np.zeros(len(weights), np.float32))
        elif node.op_type == "BatchNormalization":
            gain, bias, mean, variance = (values[name] for name in node.input[1:])
            epsilon = next((each.f for each in node.attribute if each.name == "epsilon"), 1e-5)
            factor = gain / np.sqrt(variance + epsilon)
            yield _Layer(factor, bias - mean * factor)


class _Writer:
    """Each method adds nodes, and gives the name of their result."""

    def __init__(self, layers: Iterator[_Layer]) -> None:
        self.layers = layers
        self.nodes: list[onnx.NodeProto] = []
        self.constants: list[onnx.TensorProto] = []
        self.part = "stem"  # the quantiser goes by it

    def __call__(self, operator: str, *inputs: str | ArrayLike, **attributes: Any) -> str:
        names = [each if isinstance(each, str) else self._constant(each) for each in inputs]
        name = f"{self.part}{len(self.nodes)}"
        self.nodes.append(helper.make_node(operator, names, [name], name, **attributes))
        return name

    def _constant(self, value: ArrayLike) -> str:
        array, name = np.asarray(value), f"constant{len(self.constants)}"
        kind = np.float32 if array.dtype.kind == "f" else np.int64
        self.constants.append(numpy_helper.from_array(array.astype(kind), name))
        return name

    def convolved(self, image: str, band_stride: int = 1) -> str:
        weights, bias = next(self.layers)
        pads = [weights.shape[-1] // 2] * 4
        return self("Conv", image, weights, bias, strides=[band_stride, 1], pads=pads)

    def normalised(self, steps: str) -> str:
        factor, bias = next(self.layers)
        return self("Add", self("Mul", steps, factor), bias)

    def mixed(self, steps: str) -> str:
        """A convolution of (steps, taps · channels)."""
        weights, bias = next(self.layers)
        return self("Add", self("MatMul", steps, weights.T.reshape(-1, len(weights))), bias)

    def mixed_exactly(self, rows: str) -> str:
        """For a few rows, where integers would save nothing."""
        weights, bias = next(self.layers)
        return self("Gemm", rows, weights[..., 0].T, bias)

    def taps(self, steps: str, places: str, reach: int) -> str:
        """(steps, taps · channels), from (steps, taps) places in the padded steps."""
        return self("Flatten", self("Gather", self("Pad", steps, [reach, 0, reach, 0]), places))


def _stem(write: _Writer, features: str) -> str:
    """(1, frames, bands) to (frames, 320)."""
    image = write("Unsqueeze", write("Transpose", features, perm=[0, 2, 1]), [1])
    image = write("Relu", write.convolved(image))
    for stride in (2, 1, 2, 1):
        residual = write.convolved(write("Relu", write.convolved(image, stride)))
        shortcut = write.convolved(image, stride) if stride > 1 else image
        image = write("Relu", write("Add", residual, shortcut))
    image = write("Relu", write.convolved(image, 2))
    write.part = "body"
    return write("Reshape", write("Transpose", image, perm=[0, 3, 1, 2]), [-1, 320])


def _contexts(write: _Writer, segment_of_step: str) -> str:
    """(segments, steps): the weights that give a segment's mean plus the whole recording's."""
    segments = write("Range", 0, write("Add", write("Gather", segment_of_step, -1), 1), 1)
    is_inside = write("Equal", write("Unsqueeze", segments, [1]), segment_of_step)
    inside = write("Cast", is_inside, to=onnx.TensorProto.FLOAT)
    own = write("Div", inside, write("ReduceSum", inside, [1]))
    return write("Add", own, write("Reciprocal", write("ReduceSum", inside)))


def _body(write: _Writer, frames: str) -> str:
    """(frames, 320) to (steps, 512), with a step for every second frame."""
    starts = write("Range", 0, write("Gather", write("Shape", frames), 0), 2)
    places = write("Add", write("Unsqueeze", starts, [1]), np.arange(5))
    steps = write("Relu", write.mixed(write.taps(frames, places, 2)))
    numbers = write("Div", starts, 2)
    segment_of_step = write("Div", numbers, _SEGMENT_STEPS)
    contexts = _contexts(write, segment_of_step)
    for layers, dilation in _BLOCKS:
        places = write("Add", write("Unsqueeze", numbers, [1]), dilation * np.arange(3))
        for _ in range(layers):
            narrow = write("Relu", write.mixed(write("Relu", write.normalised(steps))))
            local = write.mixed(write.taps(narrow, places, dilation))
            context = write("Relu", write.mixed_exactly(write("Gemm", contexts, narrow)))
            masks = write("Sigmoid", write.mixed_exactly(context))
            masked = write("Mul", local, write("Gather", masks, segment_of_step))
            steps = write("Concat", steps, masked, axis=1)
        steps = write.mixed(write("Relu", write.normalised(steps)))
    return write("Relu", steps)


def _embedding(write: _Writer, steps: str) -> str:
    mean = write("ReduceMean", steps, axes=[0])
    count = write("Cast", write("Gather", write("Shape", steps), 0), to=onnx.TensorProto.FLOAT)
    squares = write("ReduceSumSquare", write("Sub", steps, mean), axes=[0])
    deviation = write("Sqrt", write("Div", squares, write("Max", write("Sub", count, 1.0), 1.0)))
    return write.normalised(write.mixed_exactly(write("Concat", mean, deviation, axis=1)))


def rewritten(export: bytes) -> onnx.ModelProto:
    """The same function in floating point, if `export` is CAM++. The caller must check that."""
    write = _Writer(_layers(onnx.load_from_string(export).graph))
    embedding = _embedding(write, _body(write, _stem(write, "log_mel")))
    graph = helper.make_graph(
        write.nodes,
        "campplus",
        [helper.make_tensor_value_info("log_mel", onnx.TensorProto.FLOAT, [1, "frames", 80])],
        [helper.make_tensor_value_info(embedding, onnx.TensorProto.FLOAT, [1, None])],
        write.constants,
    )
    return helper.make_model(graph, ir_version=8, opset_imports=[helper.make_opsetid("", 17)])
