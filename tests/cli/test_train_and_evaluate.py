import json
import re

import pytest

from tests.support.calls import ask, enrol_two
from tests.support.programs import require_torch, tembr
from tests.support.sounds import EXAMPLES, hiss, saved, speaker_folders


@pytest.fixture(scope="module")
def manifest(tmp_path_factory):
    folder = speaker_folders(tmp_path_factory.mktemp("people"), (0.92, 1.08))
    rows = [
        f"{path.relative_to(folder)},{path.parent.name},{'M' if path.match('john*/*') else 'F'}"
        for path in sorted(folder.glob("*/*.wav"))
    ]
    (folder / "list.csv").write_text("\n".join(["path,speaker,gender", *rows]))
    return folder / "list.csv"


def test_models_train_from_a_manifest_alike_each_time_and_serve(manifest, tmp_path, start):
    require_torch()

    def train(model, out):
        done = tembr(
            "train", model, manifest, "--dev", manifest, "--out", tmp_path / out, "--steps", 2
        )
        assert done.returncode == 0, done.stderr

    for model in ("spectrum", "codes", "voiceprint", "gender"):
        train(model, "own")
    for out in ("first", "second"):
        train("detector", out)
    assert (
        len({(tmp_path / out / "speech_detector.npz").read_bytes() for out in ("first", "second")})
        == 1
    )
    client = start(models_dir=tmp_path / "own", false_accept_rate=0.5)
    sources = [model["provenance"]["manifest"] for model in client.get("/models").json()["models"]]
    assert sources.count("list.csv") == 5
    assert ask(client, "/gender", "john-3", method="codes").json()["gender"] == "male"
    enrol_two(client)


def test_evaluation_follows_the_protocol_on_a_case_counted_by_hand(tmp_path):
    (tmp_path / "hiss.wav").write_bytes(saved(hiss(3)))
    rows = [
        *(
            f"{EXAMPLES}/john-{take}.wav,<john>,male,{role},a"
            for take, role in ((1, "enrol"), (2, "probe"), (3, "probe"))
        ),
        *(
            f"{EXAMPLES}/ljspeech-{take}.wav,lj,female,{role},a"
            for take, role in ((1, "enrol"), (3, "probe"))
        ),
        "hiss.wav,lj,female,probe,a",
        f"{EXAMPLES}/cori-1.wav,stranger,female,probe,a",
        f"{EXAMPLES}/cori-2.wav,elsewhere,,probe,b",
    ]
    (tmp_path / "list.csv").write_text("\n".join(["path,speaker,gender,role,group", *rows]))
    done = tembr("evaluate", "list.csv", "--json", "--report", "report.html", cwd=tmp_path)
    figures = json.loads(done.stdout)
    clean = figures["voiceprint"]["clean"]
    assert list(figures["voiceprint"]) == ["clean", "phone", "short", "both-phone"]
    assert (clean["target_trials"], clean["other_trials"]) == (4, 6)
    assert (clean["top_1"]["value"], clean["eer"]["value"]) == (0.75, 0.25)
    assert (
        clean["identify_strangers_matched"]["value"],
        clean["identify_strangers_matched"]["trials"],
    ) == (0, 1)
    assert clean["speakers"]["lj"] == {
        "probes": 2,
        "top_1_errors": 1,
        "false_rejects": 1,
        "impostors_accepted": 0,
    }
    assert figures["gender"]["clean"]["errors"]["fused"]["a"]["female"]["value"] == 0.25
    assert figures["spectrum"]["spectrum"]["errors_by_speaker"] == {"lj": 1}
    report = (tmp_path / "report.html").read_text()
    assert all(
        title in report
        for title in ("DET curve", "Each setting", "ε against s", "h(X) with", "&lt;john&gt;")
    )
    assert not re.search(r"<john>|<script|https?:|nan", report)
    assert (
        "Equal error rate"
        in tembr("evaluate", "list.csv", "--condition", "clean", cwd=tmp_path).stdout
    )
