import hashlib
import io

import numpy as np
import pytest

from tembr.core.atomic_file import replacing
from tembr.core.errors import TembrError
from tembr.core.model_file import BUILT_IN_FOLDER, ModelFile

FILE = ModelFile.pack("spectrum", {"note": "é"}, {"values": np.arange(500)})


def test_a_saved_file_loads_and_its_fingerprint_is_its_sha256(tmp_path):
    FILE.save(tmp_path / "a.npz")
    loaded = ModelFile.load(tmp_path / "a.npz", "spectrum")
    assert (loaded.header["note"], loaded.arrays["values"].sum()) == ("é", 124750)
    assert loaded.fingerprint == hashlib.sha256((tmp_path / "a.npz").read_bytes()).hexdigest()


@pytest.mark.parametrize(
    "content",
    [b"", FILE.content[:-40], FILE.content[:500] + b"xx" + FILE.content[502:]],
    ids=["empty", "cut", "altered"],
)
def test_a_damaged_file_is_named(content):
    with pytest.raises(TembrError, match=r"mine\.npz cannot be read"):
        ModelFile.parse(content, "mine.npz", "spectrum")


def test_a_pickle_in_a_file_is_refused_and_never_run(tmp_path):
    class MakesAFile:
        def __reduce__(self):
            return (tmp_path / "ran").touch, ()

    buffer = io.BytesIO()
    np.savez(buffer, header=np.array([MakesAFile()], object))
    with pytest.raises(TembrError, match=r"mine\.npz cannot be read"):
        ModelFile.parse(buffer.getvalue(), "mine.npz", "spectrum")
    assert not (tmp_path / "ran").exists()


def test_a_failed_write_leaves_the_old_file_and_nothing_else(tmp_path):
    def fail():
        with replacing(tmp_path / "a.npz") as partial:
            partial.write_bytes(b"half")
            raise KeyboardInterrupt

    FILE.save(tmp_path / "a.npz")
    with pytest.raises(KeyboardInterrupt):
        fail()
    assert [path.read_bytes() for path in tmp_path.iterdir()] == [FILE.content]


def test_built_in_models_stay_under_25_mb():
    assert 1e6 < sum(path.stat().st_size for path in BUILT_IN_FOLDER.glob("*.npz")) < 25e6
