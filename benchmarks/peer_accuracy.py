"""`python -m benchmarks.peer_accuracy MANIFEST`: Resemblyzer through Tembr's own protocol."""

import sys
from pathlib import Path

import numpy as np
from threadpoolctl import threadpool_limits

from benchmarks.peers import resemblyzer
from tembr.audio.clip_reader import ClipReader, read_sounds
from tembr.audio.conditions import CLEAN, NOISY, PHONE, SHORT, Treatment
from tembr.core.model_file import ModelFile
from tembr.core.sound.detector import SpeechDetector
from tembr.core.types import Floats
from tembr.core.voiceprint.voiceprint import Voiceprint
from tembr.evaluation.trials import scored
from tembr.manifest import Clip, by_speaker, read_manifest


def _cosines(probes: list[Voiceprint], enrolled: list[Voiceprint]) -> Floats:
    left, right = (np.array([each.embedding for each in side]) for side in (probes, enrolled))
    return left @ right.T


def main(manifest: Path) -> None:
    clips, embed = read_manifest(manifest), resemblyzer()
    threadpool_limits(1)
    detector = SpeechDetector(ModelFile.from_folder(None, "speech_detector"))
    clip_reader = ClipReader(detector, read_sounds(manifest.parent / "noise/test"))

    def heard(clip: Clip, treatment: Treatment) -> Voiceprint:
        return Voiceprint(embed(clip_reader.samples(clip, treatment, channel=0)), 1, 0, 0)

    enrolments = by_speaker([clip for clip in clips if clip.role == "enrol"]).values()
    speakers = {
        own[0]: Voiceprint.joined([heard(clip, CLEAN) for clip in own]) for own in enrolments
    }
    probes = [clip for clip in clips if clip.role == "probe"]
    for treatment in (CLEAN, PHONE, NOISY, SHORT):
        trials = scored(
            probes, {clip: heard(clip, treatment) for clip in probes}, speakers, _cosines
        )
        print(
            f"Resemblyzer, {treatment.name}: EER {trials.equal_error_rate(trials.counted)}",
            flush=True,
        )


if __name__ == "__main__":
    main(Path(sys.argv[1]))
