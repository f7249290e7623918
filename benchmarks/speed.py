"""One request's cost, beside the peers."""

from collections.abc import Iterator
from contextlib import closing

import numpy as np
import scipy.fft

from benchmarks import peers
from benchmarks.bench import Bench, built_in_model, served
from benchmarks.server import Server, request, tembr, wav
from benchmarks.timing import Rival, Row, compared
from tembr.core.gender.code_table import code_evidence
from tembr.core.gender.mfcc import MFCC_FRONT_END, speech_cepstra
from tembr.core.gender.model import CodeModel
from tembr.core.model_file import ModelFile
from tembr.core.sound.detector import SpeechDetector
from tembr.core.sound.speech import Speech, speech_of

_ASKED = (("/identify", "voiceprint", 0.33), ("/gender", "fused", 0.2), ("/gender", "codes", 0.2))


def requests(bench: Bench) -> Iterator[Row]:
    forward = bench.forward_pass(bench.clips)
    with closing(Server(bench.scratch / "built-in")) as server:
        yield Row("Start", f"{server.start_seconds:.1f} s")
        idle = f"{server.megabytes():.0f} and {server.all_megabytes():.0f} MB"
        yield Row("Memory when idle, of a process and of the whole server", idle)
        what = "Whole {} : CAM++'s pass".format
        yield compared(what("/verify"), bench.verifying(server), forward, at_most=0.33)
        for path, method, most in _ASKED:
            sent = [request("POST", path, wav(clip), method=method) for clip in bench.clips]
            yield compared(what(f"{path}, `{method}`"), served(server, sent), forward, at_most=most)
    model = bench.scratch / "campplus.npz"
    tembr("models", "import", bench.campplus, "--out", model)
    with closing(Server(bench.scratch / "campplus", model=model)) as server:
        rivals = bench.verifying(server), Rival(peers.sherpa(bench.campplus), bench.clips)
        yield compared("Whole /verify with CAM++ : sherpa-onnx", *rivals, at_most=0.75, rounds=6)


def parts(bench: Bench) -> Iterator[Row]:
    clips = bench.clips
    detector = SpeechDetector(ModelFile.from_folder(None, "speech_detector"))
    model, coder = built_in_model(), CodeModel.from_folder(None)
    ours = Rival(lambda clip: model.voiceprint(speech_of(clip, detector)), clips)
    yield compared(
        "Samples to embedding : Resemblyzer", ours, Rival(peers.resemblyzer(), clips), at_most=0.2
    )

    heard = [speech_of(clip, detector) for clip in clips] * 10
    frames = [
        np.ascontiguousarray(MFCC_FRONT_END.frames(each.narrow_samples))
        for each in heard[: len(clips)]
    ] * 10

    def published_decision(speech: Speech) -> float:
        cepstra = speech_cepstra(speech.narrow_samples, speech.is_speech)
        return code_evidence(coder.table, coder.ubm.codes(cepstra))

    rivals = Rival(published_decision, heard), Rival(scipy.fft.rfft, frames)
    yield compared("The gender codes' decision : SciPy's FFT, which they use", *rivals, at_most=6)
