"""Projects the network's pooled statistics by linear discriminant analysis, and packs the model.

Training leaves most of the embedding's variance in a few directions, such as pitch. Scaling every
direction by how much one speaker varies in it lets the cosine hear the others as well.
"""

from collections.abc import Iterator, Sequence
from typing import Any

import numpy as np
import torch
from torch import Tensor

from tembr.audio.degrade import one_of
from tembr.core.model_file import ModelFile
from tembr.core.sound.filterbank import BUILT_IN_FRONT_END
from tembr.core.types import Floats
from tembr.core.voiceprint.model import VoiceprintModel
from tembr.progress import track
from tembr.training.augment import Augmenter
from tembr.training.export import in_integers, onnx_graph
from tembr.training.voiceprint.batches import crop, log_mels
from tembr.training.voiceprint.network import VoiceNetwork, pooled
from tembr.training.voices import Voice

VOICEPRINT_SIZE = 256
_PIECE_FRAMES, _MOST_PAIRS = 240, 8
_AUGMENTED_SHARE = 0.7
_RIDGE = 0.1
_RANGE_EXAMPLES = 100


def _statistics(
    network: VoiceNetwork, voices: Sequence[Voice], augment: Augmenter, rng: np.random.Generator
) -> Iterator[Tensor]:
    """For each speaker, (pieces, 2·channels)."""
    for voice in track(voices, "Hearing each voice in pieces"):
        pairs = min(-(-len(voice.clips) // 2), _MOST_PAIRS)
        cuts = [
            crop(take, _PIECE_FRAMES, rng) for _ in range(pairs) for take in voice.two_takes(rng)
        ]
        heard = (augment(cut, rng) if rng.random() < _AUGMENTED_SHARE else cut for cut in cuts)
        features = log_mels(np.concatenate(list(heard)), _PIECE_FRAMES)
        with torch.no_grad(), torch.autocast("cpu", torch.bfloat16):
            steps = network(torch.from_numpy(features))
        yield pooled(steps)


def _discriminant(speakers: list[Tensor]) -> Floats:
    """(dimensions + 1, VOICEPRINT_SIZE), bias last, from each speaker's (pieces, dimensions)."""
    rows = torch.cat(speakers)
    centre, deviation = rows.mean(dim=0), rows.std(dim=0) + 1e-3
    rows = (rows - centre) / deviation
    residuals = torch.cat([own - own.mean(dim=0) for own in speakers]) / deviation
    spread, axes = torch.linalg.eigh(residuals.T @ residuals / (len(rows) - len(speakers)))
    whitening = axes / torch.sqrt(spread + _RIDGE * spread.mean())
    rotation = torch.linalg.eigh(whitening.T @ (rows.T @ rows) @ whitening)[1]
    weights = whitening @ rotation[:, -VOICEPRINT_SIZE:] / deviation[:, None]
    return np.asarray(torch.vstack([weights, -centre @ weights]).numpy())


def packed(
    network: VoiceNetwork, voices: Sequence[Voice], augment: Augmenter, provenance: dict[str, Any]
) -> ModelFile:
    rng = np.random.default_rng(provenance["seed"])
    projection = _discriminant(list(_statistics(network.eval(), voices, augment, rng)))
    examples = (
        BUILT_IN_FRONT_END.log_mel(augment(crop(one_of(augment.speech, rng), 500, rng), rng))
        for _ in range(_RANGE_EXAMPLES)
    )
    graph = in_integers(onnx_graph(network), examples)
    return VoiceprintModel.pack(
        BUILT_IN_FRONT_END,
        graph,
        VOICEPRINT_SIZE,
        provenance,
        projection=projection.astype(np.float16),
    )
