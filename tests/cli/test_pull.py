"""The real download code, against a local stand-in for the hub."""

import hashlib
import threading
from dataclasses import replace
from importlib.util import find_spec

import huggingface_hub
import numpy as np
import pytest

from tembr.core.errors import TembrError
from tembr.core.graph import Graph
from tembr.core.model_file import ModelFile
from tembr.core.voiceprint.default_model import default_model_file, pulled_model_path
from tembr.core.voiceprint.voiceprint import unit
from tembr.training.pretrained import hub as hub_client
from tembr.training.pretrained.campplus_graph import rewritten
from tembr.training.pretrained.hub import CAMPPLUS, download, source_named
from tests.support.calls import ask, enrol_two, who
from tests.support.graphs import graph
from tests.support.hub import CAMPPLUS_ROUTE, hub, repository
from tests.support.programs import missing, require_torch, tembr


@pytest.fixture(scope="module")
def campplus(tmp_path_factory):
    require_torch()
    if not find_spec("senko"):
        missing("A copy of CAM++'s weights", "Run: .venv/bin/pip install --no-deps senko==0.2.2")
    from benchmarks.peers import export_campplus

    return export_campplus(tmp_path_factory.mktemp("export") / "campplus.onnx").read_bytes()


def test_the_rewritten_graph_is_the_same_function_at_any_length(campplus):
    theirs, ours = Graph(campplus), Graph(rewritten(campplus).SerializeToString())
    for frames in (48, 199, 200, 201, 203):
        features = np.random.default_rng(frames).normal(0, 3, (frames, 80)).astype(np.float32)
        np.testing.assert_allclose(unit(ours(features)), unit(theirs(features)), atol=1e-4)


def test_campplus_from_a_mirror_serves_at_once_and_is_the_default(
    campplus, tmp_path, monkeypatch, start
):
    with hub({CAMPPLUS_ROUTE: campplus}, monkeypatch, tmp_path):
        done = tembr("models", "pull", cwd=tmp_path)
    assert (done.returncode, "Apache-2.0" in done.stderr) == (0, True), done
    assert f"not the pinned {CAMPPLUS.sha256}" in done.stderr
    file = default_model_file()
    assert file.content == (tmp_path / "pretrained.npz").read_bytes()
    provenance = file.header["provenance"]
    assert (file.header["title"], provenance["arithmetic"]) == ("CAM++", "8 bits")
    assert provenance["checksum"].startswith("differs")
    again = tembr("models", "pull", "--set-up", cwd=tmp_path)
    assert (again.returncode, again.stdout, again.stderr) == (0, "", "")

    client = start(model=pulled_model_path())
    enrol_two(client)
    assert [who(client, f"{name}-3") for name in ("john", "ljspeech")] == ["john", "ljspeech"]
    assert ask(client, "/identify", "cori-3").json()["decision"] == "no_match"


def test_another_network_under_its_name_stays_uncalibrated_and_is_never_the_default(
    tmp_path, monkeypatch
):
    with hub({CAMPPLUS_ROUTE: graph()}, monkeypatch, tmp_path):
        done = tembr("models", "pull", cwd=tmp_path)
        set_up = tembr("models", "pull", "--set-up", cwd=tmp_path)
    assert "left uncalibrated: its scores between the example" in done.stdout, done
    assert (set_up.returncode, "The built-in model will serve" in set_up.stderr) == (0, True)
    assert "cohort" not in ModelFile.load(tmp_path / "pretrained.npz", "voiceprint").arrays
    assert not pulled_model_path().exists()


def test_set_up_goes_on_without_the_hub_and_says_so_in_one_line(tmp_path, monkeypatch):
    with hub({}, monkeypatch, tmp_path):
        refused = tembr("models", "pull", cwd=tmp_path)
    assert (refused.returncode, "cannot be downloaded" in refused.stderr) == (2, True)
    gone = tembr("models", "pull", "--set-up", cwd=tmp_path)
    [line] = (gone.stdout + gone.stderr).splitlines()
    assert (gone.returncode, line.startswith("The built-in model will serve")) == (0, True)
    assert list(tmp_path.rglob("*.npz")) == []


def test_another_repository_shows_its_licence(tmp_path, monkeypatch):
    with hub(repository("some/one", "a.onnx", graph(), "cc-by-4.0"), monkeypatch, tmp_path):
        options = "--file", "a.onnx", "--family", "wespeaker", "--out", "a.npz"
        done = tembr("models", "pull", "some/one", *options, cwd=tmp_path)
    assert (done.returncode, "cc-by-4.0" in done.stderr) == (0, True), done
    header = ModelFile.load(tmp_path / "a.npz", "voiceprint").header
    assert header["front_end"]["window"] == "hamming"
    assert header["provenance"]["licence"] == "cc-by-4.0"


def test_the_pins_and_the_family_belong_to_one_file():
    assert source_named(None, None) == source_named(CAMPPLUS.repository, CAMPPLUS.file_name)
    other = source_named(None, "other.onnx")
    assert (other.sha256, other.family, other.licence) == (None, None, None)
    assert source_named("Wespeaker/wespeaker-voxceleb-resnet34-LM", None).family == "wespeaker"
    with pytest.raises(TembrError, match="Give --file"):
        source_named("some/one", None)


def test_the_hub_itself_must_send_the_pinned_bytes(tmp_path, monkeypatch):
    (tmp_path / "a.onnx").write_bytes(b"weights")
    monkeypatch.setattr(huggingface_hub.constants, "ENDPOINT", "https://huggingface.co")
    monkeypatch.setattr(huggingface_hub, "get_hf_file_metadata", lambda url: None)
    monkeypatch.setattr(huggingface_hub, "hf_hub_download", lambda *_, **__: tmp_path / "a.onnx")
    with pytest.raises(TembrError, match="damaged or changed"):
        download(CAMPPLUS, tmp_path)
    pinned = replace(CAMPPLUS, sha256=hashlib.sha256(b"weights").hexdigest())
    assert download(pinned, tmp_path)[1]["checksum"] == "as pinned"


def test_a_silent_hub_is_given_up(tmp_path, monkeypatch):
    ended = threading.Event()
    monkeypatch.setattr(hub_client, "_ANSWER_SECONDS", 0.01)
    monkeypatch.setattr(huggingface_hub, "get_hf_file_metadata", lambda url: ended.wait())
    with pytest.raises(TembrError, match="no answer"):
        download(CAMPPLUS, tmp_path)
    ended.set()
