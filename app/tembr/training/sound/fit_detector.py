"""The speech detector's network, and the mixtures that it learns from."""

from collections.abc import Iterator, Sequence

import numpy as np
import soxr
import torch
from torch import Tensor, nn
from torch.nn import functional

from tembr.audio.degrade import add_noise, coloured, microphone, one_of, piece_of, rms, telephone
from tembr.core.sound.filterbank import BUILT_IN_FRONT_END
from tembr.core.types import RATE_HZ, Mask, Samples
from tembr.training.augment import Augmenter
from tembr.training.layers import RELATIVE_FLOOR, Residual, TimeDelay, convolution
from tembr.training.muon import Muon
from tembr.training.sound.synthetic_sounds import synthetic_sound
from tembr.training.voices import STEP_SAMPLES, loud_enough

_OUTPUTS = 60
_LENGTH = _OUTPUTS * STEP_SAMPLES
_BATCH_SIZE = 48
_LEVEL_REACH_FRAMES = 100


class DetectorNetwork(nn.Module):
    """(batch, frames, bands) log-mel energies to the log-odds of speech for every fourth frame."""

    def __init__(self) -> None:
        super().__init__()
        self.stem = nn.Sequential(convolution(1, 16, 5, (2, 2)), convolution(16, 32, 3, (2, 2)))
        self.blocks = nn.Sequential(
            TimeDelay(32 * BUILT_IN_FRONT_END.bands // 4, 64),
            *(Residual(TimeDelay(64, 64, reach)) for reach in (1, 2, 4, 8)),
            nn.Linear(64, 1),
        )

    def forward(self, log_mel: Tensor) -> Tensor:
        # The level is local, so quiet speech is still found beside loud music.
        peak = log_mel.amax(dim=2)[:, None]
        level = functional.max_pool1d(peak, 2 * _LEVEL_REACH_FRAMES + 1, 1, _LEVEL_REACH_FRAMES)
        x = torch.log(torch.exp(log_mel - level.transpose(1, 2)) + RELATIVE_FLOOR / 10) / 3 + 2.5
        x = self.stem(x[:, None].contiguous(memory_format=torch.channels_last))
        log_odds: Tensor = self.blocks(x.permute(0, 2, 3, 1).flatten(2))[..., 0]
        return log_odds


def _other_sound(augment: Augmenter, rng: np.random.Generator) -> Samples:
    kind = rng.random()
    if kind < 0.45:
        sound = synthetic_sound(_LENGTH, rng)
        return augment.in_room(sound, rng) if augment.rooms and rng.random() < 0.5 else sound
    if kind < 0.85 and augment.noises:
        speed = np.exp(rng.uniform(-0.7, 0.5))
        noise = one_of(augment.noises, rng)
        piece = piece_of(noise, int(_LENGTH * speed) + 16, rng)
        return np.asarray(soxr.resample(piece, RATE_HZ * speed, RATE_HZ, "LQ")[:_LENGTH])
    if kind < 0.9:
        return augment.babble(_LENGTH, rng, talkers=int(rng.integers(8, 16)))
    swell = np.sin(np.arange(_LENGTH, dtype=np.float32) * np.float32(rng.uniform(1, 40) / RATE_HZ))
    return np.asarray(
        augment.hiss(_LENGTH, rng) * (1 + np.float32(rng.choice([0, 0, 0.5, 1])) * swell)
    )


def _example(
    voices: Sequence[tuple[Samples, Mask]], augment: Augmenter, rng: np.random.Generator
) -> tuple[Samples, Mask]:
    sound, labels = _other_sound(augment, rng), np.zeros(_OUTPUTS, bool)
    if rng.random() < 0.25:
        sound = add_noise(sound, _other_sound(augment, rng), snr_db=rng.uniform(0, 30))
    if rng.random() < 0.15:
        edge = rng.integers(_LENGTH)
        sound = sound * ((np.arange(_LENGTH) < edge) == (rng.random() < 0.5))
    if rng.random() < 0.5:
        voice, spoken = one_of(voices, rng)
        count = min(int(rng.integers(15, 2 * _OUTPUTS)), _OUTPUTS, len(spoken))
        source, start = rng.integers(len(spoken) - count + 1), rng.integers(_OUTPUTS - count + 1)
        labels[start : start + count] = spoken[source : source + count]
        speech = np.zeros((_OUTPUTS, STEP_SAMPLES), np.float32)
        words = voice[source * STEP_SAMPLES :][: count * STEP_SAMPLES] / np.float32(rms(voice))
        speech[start : start + count] = words.reshape(count, -1)
        near = speech.ravel()
        if augment.rooms and rng.random() < 0.2:
            near = augment.in_room(near, rng)
        snr_db = rng.uniform(2, 25) if rng.random() < 0.7 else 80
        sound = near + sound * np.float32(10 ** (-snr_db / 20) / rms(sound))
    elif rng.random() < 0.02:
        sound = np.zeros(_LENGTH, np.float32)
    if rng.random() < 0.7:
        sound = coloured(sound, microphone(rng, depth_db=4))
    sound = sound * np.float32(10 ** (rng.uniform(-50, -10) / 20) / rms(sound))
    if rng.random() < 0.05:
        sound = np.clip(sound, -rms(sound), rms(sound))
    if rng.random() < 0.3:
        low_hz, high_hz = ((300, 3400), (40, 3900))[rng.integers(2)]
        codec = str(rng.choice(["ULAW", "PCM_16", "GSM610"], p=[0.45, 0.4, 0.15]))
        sound = telephone(sound, low_hz=low_hz, high_hz=high_hz, codec=codec)
    return sound, labels


def fit_detector(
    network: DetectorNetwork, augment: Augmenter, *, steps: int, seed: int
) -> Iterator[float]:
    """Trains in place on `augment.voices`, and yields each step's loss."""
    rng = np.random.default_rng(seed)
    voices = [(voice, loud_enough(voice)) for voice in augment.voices if len(voice) >= STEP_SAMPLES]
    network.to(memory_format=torch.channels_last).train()  # type: ignore[call-overload]
    optimiser = Muon(list(network.parameters()), weight_decay=0.05)
    overlap = BUILT_IN_FRONT_END.frame_samples - BUILT_IN_FRONT_END.hop_samples
    for step in range(steps):
        sounds, labels = zip(
            *(_example(voices, augment, rng) for _ in range(_BATCH_SIZE)), strict=True
        )
        features = [
            BUILT_IN_FRONT_END.log_mel(np.pad(sound, (0, overlap), "reflect")) for sound in sounds
        ]
        with torch.autocast("cpu", torch.bfloat16):
            log_odds = network(torch.from_numpy(np.stack(features)))
        targets = torch.from_numpy(np.stack(labels)).float()
        loss = functional.binary_cross_entropy_with_logits(log_odds.float(), targets)
        loss.backward()  # type: ignore[no-untyped-call]
        optimiser.step(8e-3 * min((step + 1) / 20, 1, (1 - step / steps) / 0.6))
        yield loss.item()
    network.eval()
