import csv
import io
import json
import re
import shutil
import subprocess
import sys
from contextlib import closing

import pytest

from tembr.client import Client, ServiceError
from tests.support.calls import enrol_two, listed, who
from tests.support.programs import Server, free_port, tembr
from tests.support.sounds import EXAMPLES, hiss, saved, voice, wav


@pytest.fixture(scope="module")
def url(tmp_path_factory):
    with closing(Server(tmp_path_factory.mktemp("cli"))) as server:
        enrol_two(server.client)
        yield server.url


def test_exit_codes_tell_match_no_match_error_and_silence_apart(url, tmp_path):
    (tmp_path / "hiss.wav").write_bytes(saved(hiss(2)))
    cases = [
        (
            ("identify", "john-3.wav", "ljspeech-3.wav"),
            0,
            r"john-3.wav +match +john .*\n.*3.wav +match +ljspeech",
        ),
        (("verify", "john", "cori-3.wav"), 1, "no_match"),
        (("identify", "john-3.wav", "README.md", "gone.wav"), 2, "john-3.wav +match +john"),
        (("verify", "john", tmp_path / "hiss.wav"), 3, "insufficient_speech"),
        (("gender", "cori-3.wav"), 0, "female"),
        (("models",), 0, "tree_ubm"),
    ]
    for arguments, code, pattern in cases:
        result = tembr(*arguments, "--url", url, cwd=EXAMPLES)
        assert (result.returncode, bool(re.search(pattern, result.stdout))) == (code, True), result


def test_commands_pass_on_the_encoding_and_the_times(url, tmp_path):
    call = tmp_path / "call.ul"
    call.write_bytes(
        b"".join(saved(voice(name)[:80000], 8000, "ULAW", "RAW") for name in ("cori-3", "john-3"))
    )
    options = ("--encoding", "mulaw", "--sample-rate", "8000", "--start", "5", "--end", "9")
    result = tembr("verify", "john", call, *options, "--json", "--url", url)
    [reply] = json.loads(result.stdout)
    assert (reply["decision"], 2 < reply["speech_seconds"] <= 4) == ("match", True)


def test_an_error_is_one_line(url):
    for arguments, cause in (
        (("verify", "nobody", "john-3.wav", "--url", url), "unknown_speaker"),
        (("enroll", "a", "gone.wav", "--url", url), "No such file"),
        (("speakers", "--url", f"http://127.0.0.1:{free_port()}"), "No answer"),
        (("evaluate", "gone.csv"), "No such file"),
    ):
        result = tembr(*arguments, cwd=EXAMPLES)
        assert (result.returncode, result.stdout, len(result.stderr.splitlines())) == (2, "", 1), (
            result
        )
        assert cause in result.stderr


def test_ids_stay_text_in_tables_json_and_csv(serve):
    url, ids = serve().url, ["=1+1", "@sum", "[bold]Їжак[/]", "a;=2"]
    for name in ids:
        assert name in tembr("enroll", name, EXAMPLES / "john-1.wav", url=url).stdout
    assert [
        each["speaker_id"] for each in json.loads(tembr("speakers", "--json", url=url).stdout)
    ] == ids
    rows = csv.DictReader(
        io.StringIO(tembr("speakers", "--csv", url=url).stdout.removeprefix("\ufeff"))
    )
    assert [row["speaker_id"] for row in rows] == ["'=1+1", "'@sum", ids[2], "a;'=2"]
    assert tembr("speakers", "--delete", ids[2], url=url).returncode == 0


def test_bulk_enrolment_passes_bad_files_and_can_run_again(serve, tmp_path):
    server, rows = (
        serve(max_files=2),
        [("john", take) for take in ("john-1", "notes", "john-2", "gone", "john-3")],
    )
    shutil.copytree(EXAMPLES, tmp_path / "calls")
    (tmp_path / "calls/notes.wav").write_text("not audio")
    lines = [f"calls\\{take}.wav;{name}" for name, take in [*rows, ("cori", "cori-1")]]
    (tmp_path / "list.csv").write_text("\n".join(["Path;Speaker", *lines]))
    for _ in range(2):
        result = tembr("enroll", "--from", tmp_path / "list.csv", "--json", url=server.url)
        assert [
            (each["recording_count"], each["files_refused"]) for each in json.loads(result.stdout)
        ] == [(3, 2), (1, 0)]
        assert (result.returncode, "notes.wav" in result.stderr, "gone.wav" in result.stderr) == (
            2,
            True,
            True,
        )
    assert listed(server.client) == ["cori", "john"]


def test_help_loads_no_heavy_library():
    script = (
        "import sys, tembr.cli.main; "
        "print({'numpy', 'httpx', 'pydantic', 'rich'} & set(sys.modules))"
    )
    assert subprocess.check_output([sys.executable, "-c", script], text=True) == "set()\n"


def test_client_gives_typed_replies_and_errors(url):
    with Client(url) as client:
        assert client.identify(wav("john-3"), candidates=["john"]).speaker_id == "john"
        assert client.identify(wav("john-3"), candidates=["ljspeech"]).speaker_id is None
        assert client.speaker("john").recording_count == 2
        with pytest.raises(ServiceError) as refused:
            client.speaker("no/such")
        assert refused.value.problem.code == "unknown_speaker"
        with pytest.raises(ValueError, match="one or more"):
            client.identify(wav("john-3"), candidates=[])


def test_bulk_enrolment_does_not_guess_between_two_voices(serve, tmp_path):
    server = serve()
    for name, takes in (("tied", ("cori-1", "john-1")), ("john", ("cori-1", "john-1", "john-2"))):
        (tmp_path / "people" / name).mkdir(parents=True)
        for take in takes:
            shutil.copy(EXAMPLES / f"{take}.wav", tmp_path / "people" / name)
    assert tembr("enroll", "--from", tmp_path / "people", url=server.url).returncode == 2
    assert (listed(server.client), who(server.client, "john-3")) == (["john"], "john")
