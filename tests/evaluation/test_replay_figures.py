from tembr.audio.clip_reader import ClipReader
from tembr.audio.replays import Replayer
from tembr.evaluation.replay import replay_figures
from tembr.manifest import Clip
from tests.support.sounds import EXAMPLES, saved, voice


def test_a_clip_listed_twice_is_flagged_and_replays_are_caught(detector, tmp_path):
    (copy := tmp_path / "copy.wav").write_bytes(saved(voice("john-1"), 8000))
    clips = [Clip(EXAMPLES / f"john-{take}.wav", "john") for take in (1, 2, 3)]
    clips += [Clip(copy, "john"), Clip(EXAMPLES / "cori-1.wav", "alone")]
    figures = replay_figures(ClipReader(detector), clips, Replayer(), most_replayed=2)
    counted = {name: (each.value, each.trials) for name, each in figures.items()}
    assert counted["honest recordings taken for replays"] == (0.5, 4)
    for kind in ("copy", "gsm, 1.5 s", "speed", "tempo", "spliced, 1.5 s"):
        assert counted[f"replays caught: {kind}"] == (1, 2), kind
    assert counted["replays caught: room"][1] == 2  # with no rooms or noises to draw on
