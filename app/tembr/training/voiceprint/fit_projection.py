"""Replaces the network's last layer by linear discriminant analysis.

Training leaves most of the embedding's variance in a few directions, such as pitch. Scaling every
direction by how much one speaker varies in it lets the cosine hear the others as well.
"""

from collections.abc import Iterator

import numpy as np
import torch
from torch import Tensor, nn

from tembr.core.sound.filterbank import BUILT_IN_FRONT_END
from tembr.progress import track
from tembr.training.augment import Augmenter
from tembr.training.voiceprint.network import VoiceNetwork

VOICEPRINT_SIZE = 512
_PIECE_SAMPLES, _MOST_PIECES, _LENGTH_STEP = 40_000, 7, 1600
_AUGMENTED_SHARE = 0.7
_RIDGE = 0.4


def _pieces(augment: Augmenter, rng: np.random.Generator) -> Iterator[Tensor]:
    """For each speaker, (pieces, frames, bands) with no words in common."""
    for voice in track(augment.voices, "Hearing each voice in pieces"):
        count = min(max(len(voice) // _PIECE_SAMPLES, 2), _MOST_PIECES)
        length = min(len(voice) // count, 2 * _PIECE_SAMPLES) // _LENGTH_STEP * _LENGTH_STEP
        cuts = voice[: count * length].reshape(count, length)
        heard = (augment(cut, rng) if rng.random() < _AUGMENTED_SHARE else cut for cut in cuts)
        yield torch.from_numpy(np.stack([BUILT_IN_FRONT_END.log_mel(cut) for cut in heard]))


def _discriminant(speakers: list[Tensor]) -> nn.Linear:
    """From each speaker's (examples, dimensions)."""
    rows = torch.cat(speakers).double()
    centre = rows.mean(dim=0)
    rows -= centre
    residuals = torch.cat([own - own.mean(dim=0) for own in speakers]).double()
    spread, axes = torch.linalg.eigh(residuals.T @ residuals / (len(rows) - len(speakers)))
    whitening = axes / torch.sqrt(spread + _RIDGE * spread.mean())
    rotation = torch.linalg.eigh(whitening.T @ (rows.T @ rows) @ whitening)[1]
    weights = whitening @ rotation[:, -VOICEPRINT_SIZE:]
    layer = nn.Linear(*weights.shape)
    layer.load_state_dict({"weight": weights.T, "bias": -centre @ weights})
    return layer


@torch.no_grad()
def fit_projection(network: VoiceNetwork, augment: Augmenter, *, seed: int) -> None:
    scaling, pieces = network.embedding[0], _pieces(augment, np.random.default_rng(seed))
    layer = _discriminant([scaling(network.pooled(own)) for own in pieces])
    network.embedding = nn.Sequential(scaling, layer)
