import pytest

from tembr.core.errors import TembrError
from tembr.manifest import Clip, read_manifest, with_roles

CLEAN = "path,speaker,gender\ncalls/a.wav,Олена,female\ncalls/b.wav,007,male\n"
FORMS = {
    "clean": CLEAN.encode(),
    "byte-order mark": CLEAN.encode("utf-8-sig"),
    "utf-16 with tabs": CLEAN.replace(",", "\t").encode("utf-16"),
    "semicolons and crlf": CLEAN.replace(",", ";").replace("\n", "\r\n").encode(),
    "carriage returns": CLEAN.replace("\n", "\r").encode(),
    "empty rows": CLEAN.replace("\n", "\n,,\n\n").encode(),
    "title": ("Recordings; March, 2026\n\n" + CLEAN).encode(),
    "separator line": ("sep=;\n" + CLEAN.replace(",", ";")).encode(),
    "letter case": CLEAN.replace("path,speaker,gender", "Path,SPEAKER,Gender")
    .replace("female", "F")
    .replace("male", "M")
    .encode(),
    "backslashes": CLEAN.replace("/", "\\").encode(),
    "spaces and quotes": CLEAN.replace(",", " , ").replace("007 ", '"007"').encode(),
    "more columns": CLEAN.replace("\n", ",notes,\n").encode(),
}


@pytest.fixture
def folder(tmp_path):
    (tmp_path / "calls").mkdir()
    for name in "ab":
        (tmp_path / f"calls/{name}.wav").touch()
    return tmp_path


@pytest.mark.parametrize("form", FORMS)
def test_every_form_reads_as_the_clean_file(folder, form):
    (folder / "list.csv").write_bytes(FORMS[form])
    assert read_manifest(folder / "list.csv") == [
        Clip(folder / "calls/a.wav", "Олена", "female"),
        Clip(folder / "calls/b.wav", "007", "male"),
    ]


@pytest.mark.parametrize(
    ("content", "cause"),
    [
        (CLEAN.encode("cp1251"), "Save it as CSV UTF-8"),
        (b"", "no row names the columns"),
        (b"file,name\na,b\n", "`path` and `speaker`"),
        (b"path,speaker\n", "lists no recordings"),
        (b"path,speaker,Speaker\na,b,c\n", "twice"),
        (b"path,speaker\ncalls/a.wav,Smith, J\n", "line 2 has more cells"),
        (
            b"path,speaker\nx.wav,a\n\ncalls/a.wav,a\ny.wav,b\n",
            r"line 2: .*x\.wav; line 5: .*y\.wav",
        ),
        (b"path,speaker\ncalls/a.wav,\n", "line 2: The speaker id is empty"),
        (b"path,speaker,gender\ncalls/a.wav,a,1\n", "the gender '1'"),
        (b"path,speaker\ncalls/a.wav,a\ncalls/a.wav,b\n", "line 3: .* other labels"),
    ],
)
def test_a_bad_manifest_names_its_cause(folder, content, cause):
    (folder / "list.csv").write_bytes(content)
    with pytest.raises(TembrError, match=cause):
        read_manifest(folder / "list.csv")


def test_a_folder_for_each_speaker_without_the_clutter(tmp_path):
    for name in (
        "ann/1.wav",
        "ann/.DS_Store",
        "ann/Thumbs.db",
        "bo/day/2.m4a",
        "bo/notes.txt",
        "x.wav",
    ):
        (tmp_path / name).parent.mkdir(parents=True, exist_ok=True)
        (tmp_path / name).touch()
    assert read_manifest(tmp_path) == [
        Clip(tmp_path / "ann/1.wav", "ann"),
        Clip(tmp_path / "bo/day/2.m4a", "bo"),
    ]


def test_clips_without_roles_are_split_by_session_or_in_half(tmp_path, capsys):
    sessions = {"a": "1122", "b": "11111", "c": "1"}
    clips = [
        Clip(tmp_path / f"{name}{i}", name, session=day)
        for name, days in sessions.items()
        for i, day in enumerate(days)
    ]
    assert "".join(clip.role[0] for clip in with_roles(clips)) == "eepp" + "eeppp" + "p"
    assert "first session" in capsys.readouterr().err


@pytest.mark.parametrize(
    "gap",
    [
        "\u00a0",
        "\u202f",
        "\u2009",
        "\u3000",
        "  ",
        "\t",
        " \u200b",
        "\u00ad \u200e",
        "\u200d ",
    ],
)
def test_invisible_differences_split_nothing(folder, gap):
    def line(*cells, around=""):
        return ",".join(f'"{around}{cell}{around}"' for cell in cells) + "\n"

    (folder / "list.csv").write_text(
        line("path", "speaker", "gender", "group", "session", "channel", around=gap)
        + line("calls/a.wav", "Zoë Li", "F", "call centre", "day 1", "1")
        + line("", "", "", around=gap)
        + line(
            "calls/b.wav",
            f"Zoe\u0308{gap}Li",
            "F",
            f"call{gap}centre",
            f"day{gap}1",
            "1",
            around=gap,
        ),
        encoding="utf-8",
    )
    assert read_manifest(folder / "list.csv") == [
        Clip(folder / f"calls/{name}.wav", "Zoë Li", "female", "call centre", "", "day 1", 1)
        for name in "ab"
    ]


def test_invisible_characters_that_belong_to_a_name_are_kept(folder):
    path, speaker = folder / "9.41\u202fAM.wav", "علی\u200cرضا"
    path.touch()
    (folder / "list.csv").write_text(f"path,speaker\n{path.name},{speaker}\n", encoding="utf-8")
    assert read_manifest(folder / "list.csv") == [Clip(path, speaker)]
