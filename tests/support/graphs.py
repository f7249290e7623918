"""A small speaker network, as others export theirs."""

import numpy as np
import onnx


def graph(shape="B, T, 80", result="ReduceMean <axes = [1], keepdims = 0> (active)", **stated):
    """Random features of each frame, averaged. `stated` is its metadata."""
    model = onnx.parser.parse_model(f"""
        <ir_version: 8, opset_import: ["" : 14]>
        toy (float[{shape}] fbank) => (float[] voice) {{
            mixed = MatMul (fbank, weights)
            active = Abs (mixed)
            voice = {result}
        }}""")
    weights = np.diff(np.random.default_rng(0).standard_normal((81, 192), np.float32), axis=0)
    model.graph.initializer.append(onnx.numpy_helper.from_array(weights, "weights"))
    onnx.helper.set_model_props(model, stated)
    return model.SerializeToString()
