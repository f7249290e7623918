"""Runs an ONNX graph that takes one recording's features."""

import numpy as np
import onnxruntime

from tembr.core.types import Floats


class Graph:
    def __init__(self, content: bytes) -> None:
        options = onnxruntime.SessionOptions()
        # Requests already fill the cores, and one thread always sums in the same order.
        options.intra_op_num_threads = options.inter_op_num_threads = 1
        # A pattern is kept for each input length ever seen. The arena is bounded, because
        # callers never pass more than half a minute at once.
        options.enable_mem_pattern = False
        options.log_severity_level = 4  # failures reach us as exceptions
        self._session = onnxruntime.InferenceSession(content, options, ["CPUExecutionProvider"])
        self.inputs = self._session.get_inputs()
        self.outputs = self._session.get_outputs()

    def __call__(self, features: Floats) -> Floats:
        """(frames, bands) in; the last output, where exporters put the embedding, out."""
        feed = {self.inputs[0].name: features[None]}
        return np.asarray(self._session.run([self.outputs[-1].name], feed)[0][0])
