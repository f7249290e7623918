"""Builds each model file from manifests, in the order in which they need each other."""

from collections import deque
from collections.abc import Callable, Iterator
from dataclasses import asdict, dataclass
from pathlib import Path
from typing import Any, SupportsFloat

import numpy as np

from tembr.audio.clip_reader import ClipReader, read_sounds
from tembr.core.gender.model import CodeModel
from tembr.core.model_file import ModelFile
from tembr.core.sound.detector import SpeechDetector
from tembr.core.sound.filterbank import BUILT_IN_FRONT_END
from tembr.core.types import Samples
from tembr.core.voiceprint.model import VoiceprintModel
from tembr.manifest import Clip, read_manifest
from tembr.progress import remark, track
from tembr.training.augment import Augmenter
from tembr.training.gender.fit_codes import fit_codes
from tembr.training.gender.fit_fusion import fit_fusion
from tembr.training.gender.labels import labelled
from tembr.training.spectrum.fit_spectrum import fit_spectrum
from tembr.training.voiceprint.dev_trials import DevTrials
from tembr.training.voiceprint.fit_calibration import calibrated
from tembr.training.voiceprint.recipe import Recipe
from tembr.training.voices import Voice, read_voices

DETECTOR_STEPS = 2000


@dataclass(frozen=True)
class Job:
    manifest: Path
    dev_manifest: Path
    out: Path
    noise: Path | None = None
    rooms: Path | None = None
    steps: int | None = None
    seed: int = 0
    credits: str = ""


class Pipeline:
    """A model that a step needs is taken from `out` if it is there, or else is the built-in one."""

    def __init__(self, job: Job) -> None:
        self._job = job
        self._train: list[Clip] = read_manifest(job.manifest)
        self._dev: list[Clip] = read_manifest(job.dev_manifest)
        self._noises: list[Samples] = read_sounds(job.noise)
        self._rooms: list[Samples] = read_sounds(job.rooms)
        self.steps: dict[str, Callable[[], list[ModelFile]]] = {
            "detector": self._detector,
            "spectrum": self._spectrum,
            "codes": self._codes,
            "voiceprint": self._voiceprint,
            "gender": self._gender,
        }

    def run(self, name: str) -> Iterator[Path]:
        if name in ("all", "codes", "gender"):
            labelled(self._train)
            labelled(self._dev)
        self._job.out.mkdir(parents=True, exist_ok=True)
        for step in self.steps if name == "all" else [name]:
            for file in self.steps[step]():
                file.save(self._job.out / file.name)
                yield self._job.out / file.name

    def provenance(self, **more: object) -> dict[str, Any]:
        job = self._job
        return {
            "manifest": job.manifest.name,
            "dev_manifest": job.dev_manifest.name,
            "speakers": len({clip.speaker for clip in self._train}),
            "clips": len(self._train),
            "seed": job.seed,
            "credits": job.credits,
            **more,
        }

    def _load(self, kind: str) -> ModelFile:
        return ModelFile.from_folder(self._job.out, kind)

    def _clip_reader(self) -> ClipReader:
        return ClipReader(SpeechDetector(self._load("speech_detector")), self._noises)

    def _augmenter(self, voices: list[Voice]) -> Augmenter:
        speech = [clip for voice in voices for clip in voice.clips]
        return Augmenter(speech, self._noises, self._rooms)

    def _detector(self) -> list[ModelFile]:
        import torch

        from tembr.training.export import onnx_graph
        from tembr.training.sound.fit_detector import DetectorNetwork, fit_detector

        torch.manual_seed(self._job.seed)
        network, steps = DetectorNetwork(), self._job.steps or DETECTOR_STEPS
        augment = self._augmenter(read_voices(self._train))
        _finish(fit_detector(network, augment, steps=steps, seed=self._job.seed), steps)
        header = {
            "provenance": self.provenance(steps=steps),
            "front_end": asdict(BUILT_IN_FRONT_END),
        }
        graph = np.frombuffer(onnx_graph(network), np.uint8)
        return [ModelFile.pack("speech_detector", header, {"graph": graph})]

    def _voiceprint(self) -> list[ModelFile]:
        from tembr.training.voiceprint.fit_network import Training
        from tembr.training.voiceprint.fit_projection import packed

        recipe = Recipe(steps=self._job.steps or Recipe.steps, seed=self._job.seed)
        voices = read_voices(self._train, recipe.pause_steps)
        augment = self._augmenter(voices)
        training = Training(voices, augment, recipe, self._job.out)
        if left := recipe.steps - training.steps_done:
            _finish(training.losses(), left)
        provenance = self.provenance(steps=recipe.steps)
        file = packed(training.network, voices, augment, provenance)
        embedder = VoiceprintModel(file).embedder
        figures = DevTrials(self._dev, self._noises).figures(
            lambda log_mels: np.array([embedder(each).embedding() for each in log_mels])
        )
        for name, share in figures.items():
            remark(f"{name}: {share:.2%}")
        # Saved at once: if calibration fails, hours of training are still there.
        file.save(self._job.out / file.name)
        return [
            calibrated(
                VoiceprintModel(file), self._dev, self._clip_reader(), self._job.dev_manifest.name
            )
        ]

    def _spectrum(self) -> list[ModelFile]:
        return [
            fit_spectrum(
                self._train, self._dev, self._clip_reader(), {"provenance": self.provenance()}
            )
        ]

    def _codes(self) -> list[ModelFile]:
        return list(
            fit_codes(
                self._train, self._dev, self._clip_reader(), {"provenance": self.provenance()}
            )
        )

    def _gender(self) -> list[ModelFile]:
        models = CodeModel.from_folder(self._job.out), VoiceprintModel(self._load("voiceprint"))
        return [
            fit_fusion(
                self._train,
                self._dev,
                self._clip_reader(),
                models,
                {"provenance": self.provenance()},
            )
        ]


def _finish(losses: Iterator[SupportsFloat], steps: int) -> None:
    last = deque(track(losses, f"Training for {steps} steps", steps), maxlen=50)
    remark(f"The last steps' loss: {sum(map(float, last)) / len(last):.3f}")
