"""Import, calibration and serving, with a small graph made here."""

import hashlib
import json
import threading
from http.server import BaseHTTPRequestHandler, HTTPServer

import numpy as np
import onnx
import pytest

from tembr.core.errors import TembrError
from tembr.core.model_file import BUILT_IN_FOLDER, ModelFile
from tembr.service.refit import refit
from tembr.training.voiceprint.pretrained import imported
from tests.support.calls import ask, enrol, enrol_two, who
from tests.support.programs import bytes_under, tembr
from tests.support.sounds import speaker_folders
from tests.support.speakers import fill


def graph(shape="B, T, 80", result="ReduceMean <axes = [1], keepdims = 0> (active)"):
    """Random features of each frame, averaged."""
    model = onnx.parser.parse_model(f"""
        <ir_version: 8, opset_import: ["" : 14]>
        toy (float[{shape}] fbank) => (float[] voice) {{
            mixed = MatMul (fbank, weights)
            active = Abs (mixed)
            voice = {result}
        }}""")
    weights = np.diff(np.random.default_rng(0).standard_normal((81, 192), np.float32), axis=0)
    model.graph.initializer.append(onnx.numpy_helper.from_array(weights, "weights"))
    return model.SerializeToString()


@pytest.fixture(scope="module")
def population(tmp_path_factory):
    return speaker_folders(tmp_path_factory.mktemp("people"), (0.7, 0.78, 0.86, 1.2, 1.35))


def test_a_model_is_imported_refused_calibrated_and_served(tmp_path, population, start):
    (tmp_path / "toy.onnx").write_bytes(graph())
    done = tembr(
        "models", "import", "toy.onnx", "--family", "3dspeaker", "--out", "toy.npz", cwd=tmp_path
    )
    assert "192 numbers" in done.stdout, done
    model = tmp_path / "toy.npz"
    with pytest.raises(TembrError, match="tembr calibrate MANIFEST --model"):
        start(model=model)
    done = tembr("calibrate", population, "--model", model)
    assert "this data supports is 0.1." in done.stdout, done
    with pytest.raises(TembrError, match="46 speakers"):
        start(model=model)
    client = start(model=model, false_accept_rate=0.1)
    # So small a graph is sure of little more than the very recording that it enrolled.
    for name in ("john", "ljspeech"):
        enrol(client, name, f"{name}-1")
    assert (who(client, "john-1"), who(client, "ljspeech-1")) == ("john", "ljspeech")
    assert ask(client, "/verify", "john-3", speaker_id="ljspeech").json()["decision"] == "no_match"
    assert ask(client, "/gender", "john-3").json()["gender"] == "male"
    # The database keeps its model, and will not take another.
    restarted = ask(start(false_accept_rate=0.1), "/identify", "john-3").json()
    assert restarted["model"] == hashlib.sha256(model.read_bytes()).hexdigest()
    before = bytes_under(tmp_path / "data")
    with pytest.raises(TembrError, match="enrol them again in a new --data-dir"):
        start(model=BUILT_IN_FOLDER / "voiceprint.npz")
    assert bytes_under(tmp_path / "data") == before


@pytest.mark.parametrize(
    ("content", "cause"),
    [
        (b"not a graph", "cannot serve"),
        (graph("B, 200, 80"), "any number of frames"),
        (graph("B, 80"), "any number of frames"),
        (graph(result="Identity (active)"), "not one embedding"),
    ],
    ids=["text", "fixed length", "two axes", "no pooling"],
)
def test_a_graph_that_cannot_run_is_explained(tmp_path, content, cause):
    (tmp_path / "a.onnx").write_bytes(content)
    with pytest.raises(TembrError, match=cause):
        imported(tmp_path / "a.onnx", "wespeaker", {})


def test_a_recalibrated_copy_of_the_built_in_model_keeps_the_enrolments(
    tmp_path, population, start
):
    client = start(false_accept_rate=0.1)
    enrol_two(client)
    before = ask(client, "/identify", "john-3").json()
    assert tembr("calibrate", population, cwd=tmp_path).returncode == 0
    start(model=tmp_path / "calibrated.npz", false_accept_rate=0.1)
    after = ask(client, "/identify", "john-3").json()
    assert (after["speaker_id"], after["model"] != before["model"]) == ("john", True)
    assert after["candidates"][0]["score"] != before["candidates"][0]["score"]


def test_refitting_from_enrolments_changes_only_the_thresholds(start, database, model):
    client = start(**database)
    store = client.app.state.service.store
    enrol(client, "john", "john-1")
    with pytest.raises(TembrError, match="takes 46 enrolled speakers"):
        refit(store, 0.01)
    fill(store, 250, model.embedding_size)
    before = ask(client, "/verify", "john-3", speaker_id="john").json()
    assert "from 251 speakers" in tembr("calibrate", "--from-enrolments", **database).stdout
    for running in (client, start(**database, model=BUILT_IN_FOLDER / "voiceprint.npz")):
        after = ask(
            running, "/verify", "john-3", speaker_id="john", false_accept_rate=0.0005
        ).json()
        assert (after["score"], after["model"] != before["model"]) == (before["score"], True)
    with store.reading() as reader:
        arrays = reader.model_file().arrays
    assert arrays.keys() == model.file.arrays.keys()
    assert all(np.array_equal(arrays[name], model.file.arrays[name]) for name in arrays)


class Hub(BaseHTTPRequestHandler):
    def do_HEAD(self):
        name, content = "Wespeaker/wespeaker-voxceleb-resnet34-LM", None
        if self.path.startswith(f"/api/models/{name}"):
            content = json.dumps(
                {"id": name, "sha": "c" * 40, "cardData": {"license": "cc-by-4.0"}}
            ).encode()
        elif self.path == f"/{name}/resolve/{'c' * 40}/voxceleb_resnet34_LM.onnx":
            content = graph()
        self.send_response(200 if content else 404)
        for header in {
            "Content-Length": len(content or b""),
            "ETag": '"e"',
            "X-Repo-Commit": "c" * 40,
        }.items():
            self.send_header(*header)
        self.end_headers()
        if content and self.command == "GET":
            self.wfile.write(content)

    do_GET = do_HEAD


def test_pull_downloads_shows_the_licence_and_imports(tmp_path, monkeypatch):
    with HTTPServer(("127.0.0.1", 0), Hub) as hub:
        threading.Thread(target=hub.serve_forever, daemon=True).start()
        monkeypatch.setenv("HF_ENDPOINT", f"http://127.0.0.1:{hub.server_port}")
        for name in ("HF_HOME", "HF_HUB_CACHE"):
            monkeypatch.setenv(name, str(tmp_path / "cache"))
        absent = tembr("models", "pull", "no/such", "--family", "wespeaker", cwd=tmp_path)
        done = tembr("models", "pull", cwd=tmp_path)
        hub.shutdown()
    assert (absent.returncode, "cannot be downloaded" in absent.stderr) == (2, True)
    assert (done.returncode, "cc-by-4.0" in done.stderr) == (0, True), done
    header = ModelFile.load(tmp_path / "pretrained.npz", "voiceprint").header
    assert (header["front_end"]["window"], header["provenance"]["licence"]) == (
        "hamming",
        "cc-by-4.0",
    )
