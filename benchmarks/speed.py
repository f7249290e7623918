"""One request's cost, beside the peers."""

from collections.abc import Iterator, Sequence
from contextlib import closing
from functools import partial
from pathlib import Path

import numpy as np
import scipy.fft

from benchmarks import peers
from benchmarks.server import Server, request, wav
from benchmarks.timing import Rival, Row, compared
from tembr.audio.clip_reader import ClipReader
from tembr.core.gender.mfcc import MFCC_FRONT_END
from tembr.core.gender.model import CodeModel, code_evidence
from tembr.core.model_file import ModelFile
from tembr.core.sound.detector import SpeechDetector
from tembr.core.sound.speech import speech_of
from tembr.core.types import Samples
from tembr.core.voiceprint.model import VoiceprintModel
from tembr.manifest import Clip, by_speaker
from tembr.training.pretrained.onnx_import import FRONT_ENDS, imported
from tembr.training.voiceprint.fit_calibration import calibrated


def _served(server: Server, path: str, clips: Sequence[Samples]) -> Rival:
    sent = [request("POST", path, wav(clip)) for clip in clips]
    return Rival(partial(server.send, connection=server.connection()), sent, server.cpu_seconds)


def enrol_each(server: Server, clips: Sequence[Samples]) -> None:
    for index, clip in enumerate(clips):
        server.send(request("POST", "/enroll", wav(clip), speaker_id=str(index)))


def requests(clips: Sequence[Samples], manifest: Sequence[Clip], scratch: Path) -> Iterator[Row]:
    graph = peers.export_campplus(scratch / "campplus.onnx")
    front_end = FRONT_ENDS["3dspeaker"]
    forward = Rival(
        peers.bare_forward(graph), [front_end.normalise(front_end.log_mel(clip)) for clip in clips]
    )
    with closing(Server(scratch / "built-in")) as server:
        enrol_each(server, clips)
        for path in ("/identify", "/gender"):
            yield compared(
                f"Whole {path} : CAM++'s forward pass",
                _served(server, path, clips * 2),
                forward,
                at_most=0.25,
            )
    # A calibration from a few speakers costs the same to serve as a real one.
    few = [
        Clip(clip.path, name)
        for name, own in list(by_speaker(manifest).items())[:12]
        for clip in own[:2]
    ]
    clip_reader = ClipReader(SpeechDetector(ModelFile.from_folder(None, "speech_detector")))
    calibrated(VoiceprintModel(imported(graph, "3dspeaker", {})), few, clip_reader, "").save(
        scratch / "campplus.npz"
    )
    with closing(
        Server(scratch / "campplus", model=scratch / "campplus.npz", false_accept_rate=0.5)
    ) as server:
        enrol_each(server, clips)
        rivals = _served(server, "/identify", clips), Rival(peers.sherpa(graph), clips)
        yield compared("Whole /identify with CAM++ : sherpa-onnx", *rivals, at_most=1.15)


def parts(clips: Sequence[Samples]) -> Iterator[Row]:
    detector = SpeechDetector(ModelFile.from_folder(None, "speech_detector"))
    model, coder = (
        VoiceprintModel(ModelFile.from_folder(None, "voiceprint")),
        CodeModel.from_folder(None),
    )
    ours = Rival(lambda clip: model.voiceprint(speech_of(clip, detector)), clips)
    yield compared(
        "Samples to embedding : Resemblyzer", ours, Rival(peers.resemblyzer(), clips), at_most=0.2
    )

    heard = [speech_of(clip, detector) for clip in clips] * 10
    frames = [
        np.ascontiguousarray(MFCC_FRONT_END.frames(each.narrow_samples))
        for each in heard[: len(clips)]
    ] * 10
    ours = Rival(
        lambda each: coder.verdict(
            code_evidence(coder.table, coder.codes(each.narrow_samples, each.is_speech)), 5
        ),
        heard,
    )
    yield compared(
        "Gender codes : NumPy's FFT of their frames", ours, Rival(np.fft.rfft, frames), at_most=6
    )
    yield compared(
        "Gender codes : SciPy's FFT, which they use", ours, Rival(scipy.fft.rfft, frames), at_most=6
    )
