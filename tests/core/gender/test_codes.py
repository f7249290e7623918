import numpy as np
import pytest
from scipy.stats import norm

from tembr.core.gender.code_table import CodeTable, code_evidence
from tembr.core.gender.mfcc import speech_cepstra
from tembr.core.gender.model import CodeModel, Verdict
from tembr.core.gender.tree_ubm import TreeUbm
from tembr.core.sound.pitch import FRAME_SAMPLES, pitch_hz
from tembr.training.gender.fit_tree import fit_tree
from tests.support.sounds import voice


def unlikeliness(ubm, frame, node):
    return -norm.logpdf(frame, ubm.node_means[node], ubm.node_variances[node] ** 0.5).sum()


def distance(ubm, frame, node):
    return np.linalg.norm(frame - ubm.node_means[node])


def code_by_plain_loop(ubm, frame, cost):
    node, bits = 0, ""
    for _ in range(10):
        left, right = (cost(ubm, frame, 2 * node + child) for child in (1, 2))
        bits += "1" if right < left else "0"
        node = 2 * node + 1 + int(bits[-1])
    for axis in ubm.axes[node - 1023][:10]:
        bits += "1" if axis @ (frame - ubm.node_means[node]) > 0 else "0"
    return int(bits, 2)


def test_shipped_tree_has_1024_gaussians_and_codes_agree_with_a_plain_loop():
    ubm = CodeModel.from_folder(None).ubm
    frames = speech_cepstra(voice("cori-1")[::2].copy(), slice(None))
    assert ubm.variances.shape == (1024, 16)
    assert (np.diff(ubm.variances) <= 0).all()
    assert ubm.weights.min() > 0
    assert ubm.codes(frames[::5]).tolist() == [
        code_by_plain_loop(ubm, frame / ubm.scales, unlikeliness) for frame in frames[::5]
    ]


def test_a_format_1_tree_descends_to_the_nearer_mean():
    arrays = CodeModel.from_folder(None).ubm_file.arrays
    ubm = TreeUbm(**{name: arrays[name] for name in ("node_means", "axes", "variances", "weights")})
    frames = np.random.default_rng(0).standard_normal((200, 16), np.float32)
    assert ubm.codes(frames).tolist() == [code_by_plain_loop(ubm, f, distance) for f in frames]


def test_tree_training_finds_known_clusters_and_their_axes():
    rng = np.random.default_rng(0)
    centres = np.zeros((4, 16))
    centres[:, 0], centres[:, 1] = (-60, -60, 60, 60), (-20, 20, -20, 20)
    spread = np.where(np.arange(16) == 5, 3.0, 1.0)
    frames = (np.repeat(centres, 2000, axis=0) + rng.normal(0, spread, (8000, 16))).astype(
        np.float32
    )
    ubm = fit_tree(frames, depth=2)
    leaves = ubm.codes(centres) >> 10
    np.testing.assert_allclose(ubm.node_means[3 + leaves], centres, atol=0.3)
    assert (np.abs(ubm.axes[:, 0, 5]) > 0.98).all()
    assert ubm.weights.tolist() == [0.25] * 4


def test_a_table_worked_by_hand():
    table = CodeTable.count(np.array([1, 1, 1, 2, 3]), np.array([1, 2, 4, 4]))
    assert table.counts.tolist() == [[3, 1], [1, 1], [1, 0], [0, 2]]
    # S′ is (¾, ¼), (½, ½), (1, 0) and (0, 1), which sum to 2¼ and 1¾.
    assert table.sums(np.array([1])) == pytest.approx((3 / 9, 1 / 7))
    assert table.sums(np.array([2, 4, 4, 99])) == pytest.approx((2 / 9, 10 / 7))


def test_pruning_removes_a_whole_code_for_one_genders_outlier():
    counts = np.ones((40, 2), int)
    counts[::2] = 2
    counts[7, 1] = 50
    assert CodeTable(np.arange(40), counts).pruned().codes.tolist() == [*range(7), *range(8, 40)]


@pytest.mark.parametrize("codes", [[1, 2], [99]])
def test_a_tie_or_no_known_code_is_unknown(codes):
    table = CodeTable.count(np.array([1]), np.array([2]))
    assert Verdict.from_log_odds(code_evidence(table, np.array(codes))) == Verdict("unknown", 0.5)


@pytest.mark.parametrize("lowest_hz", [0, 300])
@pytest.mark.parametrize("hz", [85, 120, 180, 260])
def test_pitch_is_found_with_or_without_its_fundamental(hz, lowest_hz):
    t = np.arange(FRAME_SAMPLES) / 8000
    frame = sum(np.sin(2 * np.pi * hz * k * t + k) / k for k in range(1, 14) if hz * k > lowest_hz)
    assert pitch_hz(frame[None].astype(np.float32))[0] == pytest.approx(hz, rel=0.03)


def test_noise_has_no_pitch():
    frames = np.random.default_rng(0).standard_normal((200, FRAME_SAMPLES), np.float32)
    assert np.mean(pitch_hz(frames) > 0) < 0.05
