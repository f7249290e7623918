import kaldi_native_fbank as kaldi
import numpy as np
import pytest
import soxr

from tembr.core.gender.mfcc import MFCC_FRONT_END, mfcc
from tembr.core.sound.filterbank import BUILT_IN_FRONT_END
from tembr.training.pretrained.onnx_import import FRONT_ENDS
from tests.support.sounds import hiss, voice


def kaldi_fbank(samples, rate_hz, frame_ms, window, bands, low_hz, high_hz, full_scale=32768):
    options = kaldi.FbankOptions()
    frames, filters = options.frame_opts, options.mel_opts
    frames.samp_freq, frames.frame_length_ms, frames.window_type, frames.dither = (
        rate_hz,
        frame_ms,
        window,
        0,
    )
    filters.num_bins, filters.low_freq, filters.high_freq = bands, low_hz, high_hz
    bank = kaldi.OnlineFbank(options)
    bank.accept_waveform(rate_hz, (samples * full_scale).tolist())
    bank.input_finished()
    return np.array([bank.get_frame(index) for index in range(bank.num_frames_ready)])


def speech(rate_hz):
    samples = voice("john-1")[:40000] + hiss(2.5, 1e-3) + np.float32(0.02)
    return soxr.resample(samples, 16000, rate_hz)


@pytest.mark.parametrize(
    ("front_end", "settings"),
    [
        (FRONT_ENDS["wespeaker"], (16000, 25, "hamming", 80, 20, 0)),
        (FRONT_ENDS["3dspeaker"], (16000, 25, "povey", 80, 20, 0, 1)),
        (BUILT_IN_FRONT_END, (16000, 32, "hamming", 80, 20, 0)),
        (MFCC_FRONT_END, (8000, 32, "hamming", 17, 50, 3600)),
    ],
)
def test_filterbank_agrees_with_kaldi(front_end, settings):
    samples = speech(settings[0])
    np.testing.assert_allclose(
        front_end.log_mel(samples), kaldi_fbank(samples, *settings), atol=3e-3
    )


def test_cepstra_are_the_cosine_transform_of_the_upper_sixteen_filters():
    samples = speech(8000)
    upper = kaldi_fbank(samples, 8000, 32, "hamming", 17, 50, 3600)[:, 1:]
    n, k = np.meshgrid(np.arange(16), np.arange(16), indexing="ij")
    cosines = np.cos(np.pi * k * (n + 0.5) / 16) * np.where(k == 0, 1 / 4, 8**-0.5)
    np.testing.assert_allclose(mfcc(samples), upper @ cosines, atol=3e-3)


@pytest.mark.parametrize(("samples", "frames"), [(0, 0), (511, 0), (512, 1), (672, 2)])
def test_only_whole_frames_count_and_silence_is_finite(samples, frames):
    features = BUILT_IN_FRONT_END.log_mel(np.zeros(samples, np.float32))
    assert features.shape == (frames, 80)
    assert np.isfinite(features).all()
