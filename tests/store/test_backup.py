import pytest

from tembr.core.errors import TembrError
from tembr.settings import Settings
from tembr.store.backup import back_up, restore
from tests.support.calls import enrol, enrol_two, listed, who
from tests.support.programs import tembr
from tests.support.speakers import contents, erase, fill


def test_commands_move_a_live_service_to_another_database(start, database, tmp_path):
    source, key = tmp_path / "source", "k" * 32
    enrol_two(start(data_dir=source))
    target = start(**database, encryption_key=key)
    assert tembr("backup", tmp_path / "a.db", "--data-dir", source).stdout.startswith("Copied 2")
    assert (tmp_path / "a.db").stat().st_mode & 0o077 == 0
    assert tembr("restore", tmp_path / "a.db", **database, encryption_key=key).stdout.startswith(
        "Restored 2"
    )
    assert who(target, "john-3", method="spectrum") == "john"


def test_an_older_backup_brings_back_no_erased_speaker_and_undoes_nothing(
    start, database, tmp_path
):
    client = start(**database)
    enrol_two(client)
    back_up(client.app.state.service.store, tmp_path / "a.db")
    client.delete("/speakers/john")
    enrol(client, "ljspeech", "cori-1", "cori-2", mode="replace")
    merged = restore(tmp_path / "a.db", Settings(**database))
    assert (merged.copied, merged.present, merged.erased) == (0, 1, 1)
    assert (listed(client), who(client, "cori-3")) == (["ljspeech"], "ljspeech")


def test_an_id_erased_in_a_new_database_stays_erased_too(start, tmp_path):
    lost, fresh = start(data_dir=tmp_path / "lost"), start()
    enrol_two(lost)
    back_up(lost.app.state.service.store, tmp_path / "a.db")
    enrol(fresh, "john", "john-3")
    fresh.delete("/speakers/john")
    restore(tmp_path / "a.db", Settings(data_dir=tmp_path / "data"))
    assert listed(fresh) == ["ljspeech"]


@pytest.mark.parametrize("order", [("old", "new"), ("new", "old")])
def test_backups_carry_their_erasures_and_their_encryption(open_store, database, tmp_path, order):
    key = "k" * 32
    source = open_store(data_dir=tmp_path / "source", encryption_key=key)
    speakers = fill(source, 230, 192)
    back_up(source, tmp_path / "old")
    erase(source, speakers[3])
    back_up(source, tmp_path / "new")
    with pytest.raises(TembrError, match="is encrypted"):
        restore(tmp_path / "old", Settings(**database))
    for name in order:
        restore(tmp_path / name, Settings(**database, old_encryption_key=key))
    assert contents(open_store(**database)) == contents(source)


def test_mistakes_are_refused_and_make_nothing(tmp_path):
    (tmp_path / "notes").write_text("not a backup")
    assert "no database" in tembr("backup", "a.db", cwd=tmp_path).stderr
    assert "not a file made by" in tembr("restore", "notes", cwd=tmp_path).stderr
    assert [path.name for path in tmp_path.iterdir()] == ["notes"]


def test_two_enrolments_under_one_id_are_named_and_neither_is_replaced(start, tmp_path):
    here, elsewhere = start(), start(data_dir=tmp_path / "elsewhere")
    enrol(here, "x", "john-1")
    enrol(elsewhere, "x", "cori-1")
    back_up(elsewhere.app.state.service.store, tmp_path / "a.db")
    done = tembr("restore", tmp_path / "a.db", data_dir=tmp_path / "data")
    assert (done.returncode, "['x']" in done.stderr, who(here, "john-3")) == (2, True, "x")
