import pytest

from tembr.core.errors import TembrError
from tembr.settings import Settings
from tembr.store.backup import back_up, restore
from tests.support.calls import enrol, enrol_two, listed, who
from tests.support.programs import bytes_under, free_port, killed_at, tembr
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


@pytest.mark.parametrize("moment", [("tembr.store.writer:StoreWriter.put_all", 2), ("os.link", 1)])
def test_a_killed_backup_leaves_nothing(open_store, tmp_path, moment):
    fill(open_store(data_dir=tmp_path / "data"), 330, 192)
    (tmp_path / "out").mkdir()
    killed_at(*moment, "backup", tmp_path / "out/a.db", data_dir=tmp_path / "data")
    assert list((tmp_path / "out").iterdir()) == []


def test_a_killed_restore_leaves_no_copy_and_can_be_run_again(open_store, tmp_path, monkeypatch):
    source, backup = open_store(data_dir=tmp_path / "source"), tmp_path / "a.db"
    fill(source, 330, 192)
    back_up(source, backup)
    (tmp_path / "scratch").mkdir()
    monkeypatch.setenv("TMPDIR", str(tmp_path / "scratch"))
    second_page = "tembr.store.writer:StoreWriter.put_all", 2
    killed_at(*second_page, "restore", backup, data_dir=tmp_path / "data")
    assert list((tmp_path / "scratch").iterdir()) == []
    merged = restore(backup, Settings(data_dir=tmp_path / "data"))
    assert (merged.present, merged.copied) == (250, 80)
    assert contents(open_store(data_dir=tmp_path / "data")) == contents(source)


def test_a_file_system_without_nameless_files_gets_a_whole_backup_too(
    open_store, tmp_path, monkeypatch
):
    source = open_store(data_dir=tmp_path / "source")
    fill(source, 3, 192)
    monkeypatch.delattr("os.O_TMPFILE")
    back_up(source, tmp_path / "a.db")
    assert restore(tmp_path / "a.db", Settings(data_dir=tmp_path / "data")).copied == 3


def test_an_incomplete_backup_is_refused_and_makes_nothing(open_store, tmp_path):
    source = open_store(data_dir=tmp_path / "source")
    fill(source, 230, 192)
    back_up(source, tmp_path / "a.db")
    whole = (tmp_path / "a.db").read_bytes()
    (tmp_path / "logged.db-wal").write_bytes(b"pages")
    for name, content in {
        "a.db.k2x9_q1z.part": whole,
        "logged.db": whole,
        "one-byte-short.db": whole[:-1],
        "pages-short.db": whole[: -4096 * 20],
        "zeros-at-the-end.db": whole[: -4096 * 20] + bytes(4096 * 20),
    }.items():
        (tmp_path / name).write_bytes(content)
        with pytest.raises(TembrError, match="incomplete backup"):
            restore(tmp_path / name, Settings(data_dir=tmp_path / "data"))
    assert not (tmp_path / "data").exists()


def test_a_restore_leaves_no_byte_of_a_speaker_whom_it_erases(open_store, tmp_path):
    source, target = (open_store(data_dir=tmp_path / name) for name in ("source", "target"))
    gone, _ = fill(source, 2, 192)
    fill(target, 2, 192)
    erase(source, gone)
    back_up(source, tmp_path / "a.db")
    restore(tmp_path / "a.db", Settings(data_dir=tmp_path / "target"))
    assert gone.voiceprint.embedding.tobytes()[:16] not in bytes_under(tmp_path)


def test_a_failed_command_prints_its_cause_and_no_password(tmp_path):
    url = f"postgresql://tembr:hunter2@127.0.0.1:{free_port()}/tembr"
    done = tembr("backup", tmp_path / "a.db", database_url=url)
    assert (done.returncode, len(done.stderr.splitlines())) == (2, 1)
    assert "Connection refused" in done.stderr
    assert "hunter2" not in done.stderr
