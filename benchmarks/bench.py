"""What every section works with: a manifest's speakers, the peer and a scratch folder."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from functools import cached_property, partial
from itertools import islice
from pathlib import Path
from typing import NamedTuple

import numpy as np

from benchmarks import peers
from benchmarks.server import Request, Server, request, wav
from benchmarks.timing import Rival
from tembr.audio.decode import read_whole
from tembr.core.model_file import ModelFile
from tembr.core.types import RATE_HZ, Samples
from tembr.core.voiceprint.model import VoiceprintModel
from tembr.manifest import by_speaker, read_manifest
from tembr.training.pretrained.onnx_import import FRONT_ENDS

_CALLERS, _CLIP_SAMPLES = 20, 5 * RATE_HZ


def built_in_model() -> VoiceprintModel:
    return VoiceprintModel(ModelFile.from_folder(None, "voiceprint"))


class Caller(NamedTuple):
    """Their id is their place in the list."""

    enrolment: Samples
    probe: Samples  # five seconds
    talk: Samples  # all but the enrolment


def served(server: Server, requests: list[Request], **options: object) -> Rival:
    """In the server's processor time."""
    return Rival(partial(server.send, keep=True), requests, server.cpu_seconds, **options)


@dataclass(frozen=True)
class Bench:
    manifest: Path
    scratch: Path
    many: int  # speakers in a large gallery
    database_url: str | None  # of an empty PostgreSQL database for that gallery

    def _callers(self) -> Iterator[Caller]:
        for own in by_speaker(read_manifest(self.manifest)).values():
            clips = [read_whole(clip.path, clip.channel) for clip in own[:10]]
            if len(long := [each for each in clips if len(each) >= _CLIP_SAMPLES]) >= 3:
                yield Caller(long[0], long[1][:_CLIP_SAMPLES], np.concatenate(long[1:]))

    @cached_property
    def callers(self) -> list[Caller]:
        if not (found := list(islice(self._callers(), _CALLERS))):
            raise SystemExit(f"Nobody in {self.manifest} has three clips of five seconds or more.")
        return found

    @property
    def clips(self) -> list[Samples]:
        return [each.probe for each in self.callers]

    @cached_property
    def campplus(self) -> Path:
        return peers.export_campplus(self.scratch / "campplus.onnx")

    def forward_pass(self, clips: list[Samples]) -> Rival:
        front_end = FRONT_ENDS["3dspeaker"]
        features = [front_end.normalise(front_end.log_mel(clip)) for clip in clips]
        return Rival(peers.bare_forward(self.campplus), features)

    def enrol(self, server: Server, speaker_id: str, caller: Caller) -> None:
        """Afresh, so that the caller's speech is no replay."""
        server.send(request("DELETE", f"/speakers/{speaker_id}"), or_status=404)
        audio = wav(caller.enrolment)
        server.send(request("POST", "/enroll", audio, speaker_id=speaker_id, force="true"))

    def enrol_everyone(self, server: Server) -> None:
        for number, caller in enumerate(self.callers):
            self.enrol(server, str(number), caller)

    def verifying(self, server: Server, files: Sequence[bytes] = ()) -> Rival:
        """Each caller once, with a recording that is new to the service: by default their probe."""

        def prepare() -> None:
            self.enrol_everyone(server)
            # This also lets the process draw its sample of the gallery anew.
            server.send(request("POST", "/identify", wav(self.clips[0])), keep=True)

        sent = [
            request("POST", "/verify", file, speaker_id=str(number))
            for number, file in enumerate(files or map(wav, self.clips))
        ]
        return served(server, sent, prepare=prepare)
