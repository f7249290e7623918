from pathlib import Path

from tembr.core.voiceprint.default_model import (
    default_model_file,
    named_model_file,
    pulled_model_path,
)


def test_a_trained_model_comes_before_a_pulled_one_and_that_before_the_built_in(
    tmp_path, monkeypatch, model
):
    monkeypatch.setenv("XDG_DATA_HOME", str(tmp_path))
    assert default_model_file().fingerprint == model.file.fingerprint
    pulled_model_path().parent.mkdir()
    model.file.changed({"title": "pulled"}, {}).save(pulled_model_path())
    assert default_model_file().header["title"] == "pulled"
    assert default_model_file(tmp_path).header["title"] == "pulled"
    model.file.changed({"title": "trained"}, {}).save(tmp_path / "voiceprint.npz")
    assert default_model_file(tmp_path).header["title"] == "trained"
    assert named_model_file(Path("builtin")).fingerprint == model.file.fingerprint
