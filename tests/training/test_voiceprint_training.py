from dataclasses import replace
from itertools import islice

import numpy as np
import pytest
import soxr

from tembr.core.sound.filterbank import BUILT_IN_FRONT_END as FRONT_END
from tembr.training.augment import Augmenter, Shares
from tembr.training.pretrained.known_scores import example_recordings
from tembr.training.voiceprint.recipe import Recipe
from tembr.training.voices import STEP_SAMPLES, Voice
from tests.support.programs import require_torch
from tests.support.sounds import hiss

require_torch()

import torch  # noqa: E402

from tembr.training.voiceprint import fit_network  # noqa: E402
from tembr.training.voiceprint.batches import Batches  # noqa: E402
from tembr.training.voiceprint.chance import Chance  # noqa: E402
from tembr.training.voiceprint.spectra import BINS, power_spectra  # noqa: E402
from tembr.training.voiceprint.tape import Tape  # noqa: E402

CPU = torch.device("cpu")
SMALL = Recipe(steps=4, crop_frames=40)


@pytest.fixture(scope="module")
def voices():
    clips = [each[: 80 * STEP_SAMPLES] for each in example_recordings("12")]
    return [Voice(clips[first : first + 2], ["a", "b"]) for first in (0, 2, 4)]


def augmenter(voices, **fields):
    return Augmenter([clip for voice in voices for clip in voice.clips], **fields)


@pytest.mark.parametrize("speed", [0.84, 1.0, 1.17])
def test_training_hears_what_the_front_end_makes_of_the_resampled_audio(voices, speed):
    samples, hop = voices[1].clips[0] + hiss(3.2) / 100, round(160 * speed)
    exact_speed = hop / 160  # so that the frames of both start at the same moments
    power = power_spectra(
        torch.from_numpy(samples)[None, None], torch.full((1, 1, 1), exact_speed), 200, hop
    )
    own = np.log(power[0, 0].numpy() @ FRONT_END.filters[:BINS])[:, 5:70]
    played = soxr.resample(samples[1:], 16_000 * exact_speed, 16_000)
    differences = own - FRONT_END.log_mel(played)[:200, 5:70]
    assert np.abs(differences - np.median(differences)).mean() < 0.1


def test_twins_are_one_speaker_and_mostly_two_sessions():
    def session(value):
        return np.full(100 * STEP_SAMPLES, value, np.float32)

    # Clips of one session need not be listed together.
    voices = [Voice([session(10 * n + k) for k in (0, 1, 0, 1)], list("abab")) for n in range(5)]
    crops, speakers = Tape(voices, CPU).twins(200, 10, Chance([0], CPU))
    assert torch.equal(crops // 10, speakers[:, None].expand_as(crops).float())
    assert torch.equal(*speakers.chunk(2))
    assert set(speakers.tolist()) == set(range(5))
    first, second = (crops[:, 0] % 10).chunk(2)
    assert (first != second).float().mean() > 0.8


@pytest.mark.parametrize("name", list(vars(Shares())))
def test_each_distortion_changes_the_features_and_keeps_them_finite(voices, name):
    def features(**shares):
        augment = augmenter(voices, shares=replace(Shares().scaled(0), **shares))
        return Batches(voices, augment, SMALL, CPU).at(0)[0]

    distorted = features(**{name: 10})
    assert distorted.shape == (16, 40, 80)
    assert distorted.isfinite().all()
    assert not torch.allclose(distorted, features(), atol=0.1)


def test_an_interrupted_run_ends_with_the_same_weights(voices, tmp_path, monkeypatch):
    monkeypatch.setattr(fit_network, "CHECKPOINT_SECONDS", 0)

    def training(folder):
        (tmp_path / folder).mkdir(exist_ok=True)
        return fit_network.Training(voices, augmenter(voices), SMALL, tmp_path / folder)

    whole = training("whole")
    assert len(list(whole.losses())) == 4
    list(islice(training("parts").losses(), 2))
    assert len(list(training("parts").losses())) == 2
    finished = training("parts")
    assert list(finished.losses()) == []
    torch.testing.assert_close(finished.network.state_dict(), whole.network.state_dict())
