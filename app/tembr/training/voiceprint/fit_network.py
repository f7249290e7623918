"""Teaches the voiceprint network to tell the training speakers apart."""

from collections.abc import Iterator
from dataclasses import dataclass

import numpy as np
import soxr
import torch
from torch import Tensor
from torch.nn import functional

from tembr.audio.degrade import piece_of
from tembr.core.sound.filterbank import BUILT_IN_FRONT_END
from tembr.core.types import RATE_HZ, Samples, Seconds
from tembr.training.augment import Augmenter
from tembr.training.muon import Muon
from tembr.training.voiceprint.network import EMBEDDING_SIZE, VoiceNetwork


@dataclass(frozen=True)
class Recipe:
    steps: int
    seed: int
    batch_size: int = 96
    crop_seconds: Seconds = 1.6
    final_crop_seconds: Seconds = 3.0
    final_share: float = 0.05
    # Playing a voice faster or slower makes a new voice, so each speed is a speaker of its own.
    speeds: tuple[float, ...] = (0.84, 0.92, 1.0, 1.08, 1.17)
    learning_rate: float = 5e-3
    weight_decay: float = 0.1
    margin: float = 0.2
    scale: float = 30.0
    pair_weight: float = 1.5
    pair_scale: float = 15.0


def _crop(voice: Samples, speed: float, seconds: Seconds, rng: np.random.Generator) -> Samples:
    """Two stretches joined, so that the few words of a speaker seldom come in the same order."""
    length = round(seconds * RATE_HZ)
    needed = round(length * speed) + 16
    first = int(rng.integers(needed // 4, 3 * needed // 4))
    joined = np.concatenate([piece_of(voice, first, rng), piece_of(voice, needed - first, rng)])
    if speed != 1:
        joined = soxr.resample(joined, RATE_HZ * speed, RATE_HZ, "MQ")
    return joined[:length]


def _batch(
    augment: Augmenter,
    recipe: Recipe,
    seconds: Seconds,
    rng: np.random.Generator,
) -> tuple[Tensor, Tensor]:
    voices = augment.voices
    # Long speakers have more to teach, but must not crowd out the many short ones.
    shares = np.array([len(voice) for voice in voices]) ** 0.7
    pairs = recipe.batch_size // 2
    speakers = np.tile(rng.choice(len(voices), pairs, p=shares / shares.sum()), 2)
    speeds = np.tile(rng.integers(len(recipe.speeds), size=pairs), 2)
    crops = (
        augment(_crop(voices[speaker], recipe.speeds[speed], seconds, rng), rng)
        for speaker, speed in zip(speakers, speeds, strict=True)
    )
    features = np.stack([BUILT_IN_FRONT_END.log_mel(crop) for crop in crops])
    return torch.from_numpy(features), torch.from_numpy(speakers * len(recipe.speeds) + speeds)


def _margin_loss(
    embeddings: Tensor, centres: Tensor, labels: Tensor, margin: float, scale: float
) -> Tensor:
    """Additive-margin softmax over the cosines to every speaker's centre."""
    cosines = (functional.normalize(embeddings) @ functional.normalize(centres).T).float()
    own = labels[:, None] == torch.arange(len(centres))
    return functional.cross_entropy(scale * (cosines - margin * own), labels)


def _pair_loss(embeddings: Tensor, labels: Tensor, scale: float) -> Tensor:
    """Each crop must find its twin in the batch. This teaches long before the centres settle."""
    unit = functional.normalize(embeddings.float())
    twins = torch.arange(len(labels)).roll(len(labels) // 2)
    same_voice = (labels[:, None] == labels) & (twins[:, None] != torch.arange(len(labels)))
    return functional.cross_entropy((scale * unit @ unit.T).masked_fill(same_voice, -1e4), twins)


def fit_network(network: VoiceNetwork, augment: Augmenter, recipe: Recipe) -> Iterator[float]:
    """Trains in place on `augment.voices`, one for each speaker, and yields each step's loss."""
    rng = np.random.default_rng(recipe.seed)
    network.to(memory_format=torch.channels_last).train()  # type: ignore[call-overload]
    centres = torch.nn.Parameter(
        0.03 * torch.randn(len(augment.voices) * len(recipe.speeds), EMBEDDING_SIZE)
    )
    optimiser = Muon(list(network.parameters()), (centres,), weight_decay=recipe.weight_decay)

    for step in range(recipe.steps):
        done = step / recipe.steps
        rate = recipe.learning_rate * min((step + 1) / 40, 1, (1 - done) / 0.7 + 0.01)
        final = done >= 1 - recipe.final_share
        seconds = recipe.final_crop_seconds if final else recipe.crop_seconds
        margin = recipe.margin * min(1, done / 0.3)
        features, labels = _batch(augment, recipe, seconds, rng)
        with torch.autocast("cpu", torch.bfloat16):
            embeddings = network(features)
            loss = _margin_loss(embeddings, centres, labels, margin, recipe.scale)
        loss = loss + recipe.pair_weight * _pair_loss(embeddings, labels, recipe.pair_scale)
        loss.backward()  # type: ignore[no-untyped-call]
        optimiser.step(rate)
        yield loss.item()
    network.eval()
