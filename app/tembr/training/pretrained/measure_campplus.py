"""Writes the figures that Tembr ships for CAM++.

python -m tembr.training.pretrained.measure_campplus EXPORT.onnx MANIFEST NOISES
"""

import json
from pathlib import Path
from typing import Any

import typer
from threadpoolctl import threadpool_limits

from tembr.audio.clip_reader import ClipReader, read_sounds
from tembr.core.graph import Graph
from tembr.core.model_file import ModelFile
from tembr.core.sound.detector import SpeechDetector
from tembr.core.voiceprint.model import VoiceprintModel
from tembr.manifest import read_manifest
from tembr.training.pretrained.campplus import (
    DESCRIPTION,
    FIGURES_PATH,
    example_centres,
    fast_graph,
)
from tembr.training.pretrained.known_scores import example_scores
from tembr.training.pretrained.landmarks import with_landmarks
from tembr.training.pretrained.onnx_import import FRONT_ENDS, embedding_size
from tembr.training.voiceprint.fit_calibration import calibrated


def figures(export: bytes, manifest: Path, noises: Path) -> dict[str, Any]:
    """Numbers about scores, and nothing that is or holds an embedding."""
    graph, front_end = Graph(export), FRONT_ENDS["3dspeaker"]
    size = embedding_size(graph, front_end.bands)
    before = VoiceprintModel.pack(front_end, fast_graph(export, front_end), size, {})
    before = with_landmarks(before.changed(DESCRIPTION, {}))
    detector = SpeechDetector(ModelFile.from_folder(None, "speech_detector"))
    model = VoiceprintModel(before)
    after = calibrated(
        model,
        read_manifest(manifest),
        ClipReader(detector, read_sounds(noises)),
        manifest.name,
        centres=example_centres(model),
    )
    return {
        "known_scores": example_scores(graph, front_end).astype(float).round(5).tolist(),
        "arrays": {name: after.arrays[name].tolist() for name in ("usual", "slope", "offset")},
        "header": {name: own for name, own in after.header.items() if name not in before.header},
    }


def main(export: Path, manifest: Path, noises: Path) -> None:
    threadpool_limits(1)
    measured = figures(export.read_bytes(), manifest, noises)
    FIGURES_PATH.write_text(json.dumps(measured, indent=1) + "\n")


if __name__ == "__main__":
    typer.run(main)
