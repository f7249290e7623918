"""The speech detector's network, and the mixtures that it learns from."""

from collections.abc import Iterator
from dataclasses import replace

import numpy as np
import soxr
import torch
from torch import Tensor, nn
from torch.nn import functional

from tembr.audio.degrade import add_noise, one_of, piece_of, rms
from tembr.audio.resynthesis import whispered
from tembr.core.sound.filterbank import BUILT_IN_FRONT_END
from tembr.core.types import RATE_HZ, Floats, Mask, Samples
from tembr.training.augment import Augmenter, Shares
from tembr.training.layers import RELATIVE_FLOOR, Residual, TimeDelay, convolution, patches
from tembr.training.muon import Muon
from tembr.training.sound.synthetic_sounds import synthetic_sound
from tembr.training.sound.wordless_voices import laughter_from, wordless_voice
from tembr.training.voices import STEP_SAMPLES, loud_enough

_OUTPUTS = 60
_LENGTH = _OUTPUTS * STEP_SAMPLES
_BATCH_SIZE = 48
_LEVEL_REACH_FRAMES = 100
_KEPT_SOUNDS, _NEW_SOUNDS = 1500, 10
_WHISPERED_SHARE = 0.08
_SHARES = Shares(whisper=0, room=0.3, noise=0, suppressor=0.1, line=0.28, packet_loss=0.08)


class DetectorNetwork(nn.Module):
    """(batch, frames, bands) log-mel energies to the log-odds of speech for every fourth frame."""

    def __init__(self) -> None:
        super().__init__()
        self.stem = nn.Sequential(convolution(8, 16), convolution(16, 32, stride=(1, 2)))
        self.blocks = nn.Sequential(
            TimeDelay(32 * BUILT_IN_FRONT_END.bands // 4, 64),
            *(Residual(TimeDelay(64, 64, reach)) for reach in (1, 2, 4, 6)),
            nn.Linear(64, 1),
        )

    def forward(self, log_mel: Tensor) -> Tensor:
        # The level is local, so quiet speech is still found beside loud music.
        peak = log_mel.amax(dim=2)[:, None]
        level = functional.max_pool1d(peak, 2 * _LEVEL_REACH_FRAMES + 1, 1, _LEVEL_REACH_FRAMES)
        x = torch.log(torch.exp(log_mel - level.transpose(1, 2)) + RELATIVE_FLOOR / 10) / 3 + 2.5
        x = self.stem(patches(x))
        log_odds: Tensor = self.blocks(x.permute(0, 2, 3, 1).flatten(2))[..., 0]
        return log_odds


def _other_sound(augment: Augmenter, rng: np.random.Generator) -> Samples:
    kind = rng.random()
    if kind < 0.3:
        return synthetic_sound(_LENGTH, rng)
    if kind < 0.45:
        return wordless_voice(_LENGTH, rng)
    if kind < 0.5:
        return laughter_from(one_of(augment.speech, rng), _LENGTH, rng)
    if kind < 0.9 and augment.noises:
        speed = np.exp(rng.uniform(-0.6, 0.45) * rng.choice([0.3, 1]))
        piece = piece_of(one_of(augment.noises, rng), int(_LENGTH * speed) + 16, rng)
        return np.asarray(soxr.resample(piece, RATE_HZ * speed, RATE_HZ, "LQ")[:_LENGTH])
    if kind < 0.93:
        return augment.babble(_LENGTH, rng, talkers=int(rng.integers(8, 16)))
    swell = np.sin(np.arange(_LENGTH, dtype=np.float32) * np.float32(rng.uniform(1, 40) / RATE_HZ))
    return np.asarray(
        augment.hiss(_LENGTH, rng) * (1 + np.float32(rng.choice([0, 0, 0.5, 1])) * swell)
    )


def _example(
    sound: Samples, behind: Samples, augment: Augmenter, rng: np.random.Generator
) -> tuple[Floats, Mask]:
    """The features of a sound, with speech over it half of the time, and where that speech is."""
    labels = np.zeros(_OUTPUTS, bool)
    if rng.random() < 0.25:
        sound = add_noise(sound, behind, snr_db=rng.uniform(0, 30))
    if rng.random() < 0.15:
        edge = rng.integers(_LENGTH)
        sound = sound * ((np.arange(_LENGTH) < edge) == (rng.random() < 0.5))
    if rng.random() < 0.5:
        clip = one_of(augment.speech, rng)
        spoken = loud_enough(clip)
        count = min(int(rng.integers(15, 2 * _OUTPUTS)), _OUTPUTS, len(spoken))
        source, start = rng.integers(len(spoken) - count + 1), rng.integers(_OUTPUTS - count + 1)
        labels[start : start + count] = spoken[source : source + count]
        words = clip[source * STEP_SAMPLES :][: count * STEP_SAMPLES] / np.float32(rms(clip))
        if rng.random() < _WHISPERED_SHARE:
            words = whispered(words, rng)
        snr_db = rng.uniform(2, 25) if rng.random() < 0.65 else 80
        sound = sound * np.float32(10 ** (-snr_db / 20) / rms(sound))
        sound[start * STEP_SAMPLES :][: len(words)] += words
    elif rng.random() < 0.02:
        sound = np.zeros(_LENGTH, np.float32)
    overlap = BUILT_IN_FRONT_END.frame_samples - BUILT_IN_FRONT_END.hop_samples
    return BUILT_IN_FRONT_END.log_mel(np.pad(augment(sound, rng), (0, overlap), "reflect")), labels


def fit_detector(
    network: DetectorNetwork, augment: Augmenter, *, steps: int, seed: int
) -> Iterator[float]:
    """Trains in place on `augment.speech`, and yields each step's loss."""
    rng = np.random.default_rng(seed)
    augment = replace(augment, shares=_SHARES)
    network.to(memory_format=torch.channels_last).train()  # type: ignore[call-overload]
    optimiser = Muon(list(network.parameters()), weight_decay=0.05)
    # Sounds are slow to make, so each is used for a while. Those that pass for speech stay longest.
    sounds = [_other_sound(augment, rng) for _ in range(min(_KEPT_SOUNDS, steps * _BATCH_SIZE))]
    for step in range(steps):
        chosen = rng.integers(len(sounds), size=_BATCH_SIZE)
        features, labels = zip(
            *(_example(sounds[row], one_of(sounds, rng), augment, rng) for row in chosen),
            strict=True,
        )
        with torch.autocast("cpu", torch.bfloat16):
            log_odds = network(torch.from_numpy(np.stack(features)))
        targets = torch.from_numpy(np.stack(labels)).float()
        loss = functional.binary_cross_entropy_with_logits(log_odds.float(), targets)
        loss.backward()  # type: ignore[no-untyped-call]
        optimiser.step(8e-3 * min((step + 1) / 20, 1, (1 - step / steps) / 0.6))
        highest = log_odds.detach().float().amax(dim=1).masked_fill(targets.any(dim=1), torch.inf)
        for row in chosen[highest.argsort()[:_NEW_SOUNDS].numpy()]:
            sounds[row] = _other_sound(augment, rng)
        yield loss.item()
    network.eval()
