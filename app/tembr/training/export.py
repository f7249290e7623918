"""Turns a trained network into the ONNX graph that serving runs."""

import io
import warnings

import numpy as np
import onnx
import torch
from numpy.typing import NDArray
from onnx import helper, numpy_helper

from tembr.core.features import BUILT_IN_FRONT_END


def onnx_graph(network: torch.nn.Module) -> NDArray[np.uint8]:
    """The graph's bytes. Large weights are stored as half floats and widened when it loads."""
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
    model = onnx.load_from_string(buffer.getvalue())
    for weight in model.graph.initializer:
        array, name = numpy_helper.to_array(weight), weight.name
        if array.dtype == np.float32 and array.ndim > 1:
            weight.CopyFrom(numpy_helper.from_array(array.astype(np.float16), f"{name}.half"))
            widen = helper.make_node("Cast", [weight.name], [name], to=onnx.TensorProto.FLOAT)
            model.graph.node.insert(0, widen)
    return np.frombuffer(model.SerializeToString(), np.uint8)
