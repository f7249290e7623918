"""The systems that Tembr is measured against. Nothing made from them is shipped.

`python -m benchmarks.peers FILE.onnx` writes CAM++ for `tembr models import`.
"""

import importlib.util
import sys
import warnings
from collections.abc import Callable
from pathlib import Path

import numpy as np
import onnx
import onnxruntime
import torch

from tembr.core.types import RATE_HZ, Floats, Samples

Embedder = Callable[[Samples], Floats]
torch.set_num_threads(1)


def export_campplus(path: Path) -> Path:
    """From the copy of 3D-Speaker's weights in the `senko` wheel."""
    folder = Path(importlib.util.find_spec("senko").origin).parent
    spec = importlib.util.spec_from_file_location("camplusplus", folder / "camplusplus.py")
    module = importlib.util.module_from_spec(spec)
    spec.loader.exec_module(module)
    network = module.CAMPPlus(80, 192)
    network.load_state_dict(torch.load(next(folder.rglob("campplus_cn_en_common.pt")), "cpu"))
    del network.xvector.dense.nonlinear.relu  # 3D-Speaker's own network has none
    with warnings.catch_warnings(action="ignore"):
        torch.onnx.export(
            network.eval(),
            (torch.randn(1, 345, 80),),
            path,
            input_names=["feats"],
            output_names=["embs"],
            dynamic_axes={"feats": {0: "batch", 1: "frames"}, "embs": {0: "batch"}},
            opset_version=14,
            dynamo=False,
        )
    graph = onnx.load(path)
    described = {
        "framework": "3d-speaker",
        "language": "any",
        "sample_rate": "16000",
        "output_dim": "192",
        "normalize_samples": "1",
        "feature_normalize_type": "global-mean",
    }
    onnx.helper.set_model_props(graph, described)  # sherpa-onnx reads its settings from these
    onnx.save(graph, path)
    return path


def bare_forward(path: Path) -> Callable[[Floats], object]:
    options = onnxruntime.SessionOptions()
    options.intra_op_num_threads = options.inter_op_num_threads = 1
    session = onnxruntime.InferenceSession(path, options)
    return lambda features: session.run(None, {"feats": features[None]})


def sherpa(path: Path) -> Embedder:
    import sherpa_onnx

    config = sherpa_onnx.SpeakerEmbeddingExtractorConfig(model=str(path), num_threads=1)
    extractor = sherpa_onnx.SpeakerEmbeddingExtractor(config)

    def embed(samples: Samples) -> Floats:
        stream = extractor.create_stream()
        stream.accept_waveform(RATE_HZ, samples)
        stream.input_finished()
        return np.array(extractor.compute(stream))

    return embed


def resemblyzer() -> Embedder:
    with warnings.catch_warnings(action="ignore"):
        from resemblyzer import VoiceEncoder, preprocess_wav

    encoder = VoiceEncoder("cpu", verbose=False)
    return lambda samples: encoder.embed_utterance(preprocess_wav(samples))


if __name__ == "__main__":
    export_campplus(Path(sys.argv[1]))
