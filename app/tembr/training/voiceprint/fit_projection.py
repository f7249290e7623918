"""Fits the projection from the network's pooled statistics to a voiceprint, and packs the model.

It is the network's own head, followed by a weighting of directions. Those along which a session or
a shared condition moves a voice count for less.
"""

from collections.abc import Iterator, Sequence
from dataclasses import replace
from typing import Any

import numpy as np
import torch

from tembr.audio.degrade import one_of, piece_of
from tembr.core.model_file import ModelFile
from tembr.core.sound.filterbank import BUILT_IN_FRONT_END
from tembr.core.types import RATE_HZ, Floats, Samples
from tembr.core.voiceprint.embedding import Embedder
from tembr.core.voiceprint.model import VoiceprintModel
from tembr.progress import track
from tembr.training.augment import Augmenter
from tembr.training.export import in_integers, onnx_graph
from tembr.training.voiceprint.network import EmbeddingNetwork
from tembr.training.voices import Voice

# The head's other directions hold next to nothing.
VOICEPRINT_SIZE = 128
_RANGE_EXAMPLES, _MOST_CONDITIONS, _PIECES_A_CONDITION = 100, 500, 32
_PIECE_SAMPLES = 5 * RATE_HZ // 2
_CONDITIONS_HARSHNESS = 1.3
# How much each spread takes from its directions. Chosen by the calibrated errors of dev.csv.
_MEAN_WEIGHT, _CONDITIONS_WEIGHT, _SESSIONS_WEIGHT, _VOICES_WEIGHT = 1.0, 3.0, 0.5, 0.3


def _head_matrix(network: EmbeddingNetwork) -> Floats:
    """(statistics + 1, network.size), bias last."""
    size = 2 * network.frames.width
    with torch.no_grad():
        outputs = network.head(torch.eye(size + 1, size)).numpy()
    return np.vstack([outputs[:-1] - outputs[-1], outputs[-1]])


def _embeddings(embedder: Embedder, clips: Sequence[Samples]) -> Floats:
    return np.array([embedder(BUILT_IN_FRONT_END.log_mel(clip)).embedding() for clip in clips])


def _condition_means(
    embedder: Embedder, augment: Augmenter, rng: np.random.Generator
) -> Iterator[Floats]:
    """Of the same few voices, all in one random condition after another."""
    harsh = replace(augment, shares=augment.shares.scaled(_CONDITIONS_HARSHNESS))
    clips = (one_of(augment.speech, rng) for _ in range(_PIECES_A_CONDITION))
    together = np.concatenate([piece_of(clip, _PIECE_SAMPLES, rng) for clip in clips])
    for _ in track(range(min(len(augment.speech), _MOST_CONDITIONS)), "Hearing shared conditions"):
        yield _embeddings(embedder, np.split(harsh(together, rng), _PIECES_A_CONDITION)).mean(0)


def _session_offsets(embeddings: Floats, sessions: Sequence[str]) -> Floats:
    """Of one speaker's clips. A speaker with many sessions weighs no more than one with two."""
    names = np.array(sessions)
    means = np.array([embeddings[names == name].mean(axis=0) for name in np.unique(names)])
    return np.asarray((means - means.mean(axis=0)) / np.sqrt(len(means)))


def _spread(rows: Floats) -> Floats:
    """Their scatter, with a trace of one unless all are zero."""
    return np.asarray(rows.T @ rows / (np.square(rows).sum() + 1e-12), np.float64)


def _weighting(
    embedder: Embedder, voices: Sequence[Voice], augment: Augmenter, rng: np.random.Generator
) -> Floats:
    """(head's size, VOICEPRINT_SIZE)"""
    heard = [_embeddings(embedder, voice.clips) for voice in track(voices, "Hearing each voice")]
    sessions = [
        _session_offsets(own, each.sessions) for own, each in zip(heard, voices, strict=True)
    ]
    clips, conditions = np.vstack(heard), np.array(list(_condition_means(embedder, augment, rng)))
    mean = clips.mean(axis=0, keepdims=True)
    of_voices = _spread(clips - mean)
    variances, axes = np.linalg.eigh(
        np.eye(len(of_voices)) / len(of_voices)
        + _MEAN_WEIGHT * _spread(mean)
        + _CONDITIONS_WEIGHT * _spread(conditions - conditions.mean(axis=0))
        + _SESSIONS_WEIGHT * _spread(np.vstack(sessions))
        + _VOICES_WEIGHT * of_voices
    )
    whitening = axes / np.sqrt(variances / variances.min())
    rotation = np.linalg.eigh(whitening.T @ of_voices @ whitening)[1]
    return np.asarray(whitening @ rotation[:, -VOICEPRINT_SIZE:])


def packed(
    network: EmbeddingNetwork,
    voices: Sequence[Voice],
    augment: Augmenter,
    provenance: dict[str, Any],
) -> ModelFile:
    rng, network = np.random.default_rng(provenance["seed"]), network.cpu().eval()
    examples = (
        BUILT_IN_FRONT_END.log_mel(augment(one_of(augment.speech, rng), rng))
        for _ in range(_RANGE_EXAMPLES)
    )
    graph, head = in_integers(onnx_graph(network.frames), examples), _head_matrix(network)
    unweighted = Embedder(
        {"graph": np.frombuffer(graph, np.uint8), "projection": head}, BUILT_IN_FRONT_END
    )
    projection = head @ _weighting(unweighted, voices, augment, rng)
    return VoiceprintModel.pack(
        BUILT_IN_FRONT_END,
        graph,
        VOICEPRINT_SIZE,
        provenance,
        projection=projection.astype(np.float16),
    )
