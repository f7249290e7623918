"""`python -m benchmarks [SECTION...]`: prints each figure as it is measured. Linux only."""

import argparse
import tempfile
from dataclasses import astuple
from pathlib import Path

from threadpoolctl import threadpool_limits

from benchmarks import load, scale, speed
from tembr.audio.decode import read_whole
from tembr.core.types import RATE_HZ
from tembr.manifest import by_speaker, read_manifest

_CLIPS, _CLIP_SAMPLES = 20, 5 * RATE_HZ


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument(
        "sections", nargs="*", help="requests, parts, scale, throughput, fairness, memory"
    )
    parser.add_argument("--manifest", type=Path, default=Path("../shared/corpus/dev.csv"))
    arguments = parser.parse_args()
    if not arguments.manifest.exists():
        parser.error(
            f"There is no {arguments.manifest}. Give --manifest, "
            "with clips of five seconds or more."
        )
    threadpool_limits(1)
    manifest = read_manifest(arguments.manifest)
    firsts = (read_whole(own[0].path) for own in by_speaker(manifest).values())
    clips = [samples[:_CLIP_SAMPLES] for samples in firsts if len(samples) >= _CLIP_SAMPLES][
        :_CLIPS
    ]
    with tempfile.TemporaryDirectory() as folder:
        scratch = Path(folder)
        sections = {
            "requests": speed.requests(clips, manifest, scratch),
            "parts": speed.parts(clips),
            "scale": scale.scale(clips, scratch),
            "throughput": load.throughput(clips, scratch),
            "fairness": load.fairness(clips, scratch),
            "memory": load.memory(clips, scratch),
        }
        print("| What : baseline | Tembr | Baseline | Ratio | Target |\n|---|---|---|---|---|")
        for name in arguments.sections or sections:
            for row in sections[name]:
                print(f"| {' | '.join(astuple(row))} |", flush=True)


main()
