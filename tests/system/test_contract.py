"""The service does what its README, its manual and its OpenAPI schema say."""

import json
import re
import subprocess
import sys
from pathlib import Path
from xml.etree import ElementTree

from websockets.sync.client import connect

from tembr.api.problems import STATUSES
from tembr.settings import Settings
from tests.support.calls import enrol_two
from tests.support.live import pcm, twilio_media
from tests.support.programs import environment, program
from tests.support.sounds import ROOT, saved, voice

KEYS = {kind: kind * 8 for kind in ("QUERY", "ENROL", "ADMIN")}


def curl_replies(page, server, **variables):
    program("curl")
    text = (
        (ROOT / page).read_text().replace("\\\n", "").replace("http://127.0.0.1:8000", server.url)
    )
    prelude = "".join(f"{name}={value}; " for name, value in variables.items())
    outputs = [
        subprocess.run(
            ["bash", "-c", prelude + line], cwd=ROOT, capture_output=True, check=True
        ).stdout
        for line in re.findall(r"^curl .*", text, re.MULTILINE)
    ]
    return [json.loads(output or "{}") for output in outputs]


def test_readme_commands_end_in_a_match(serve):
    replies = curl_replies("README.md", serve())
    assert not any("code" in reply for reply in replies)
    assert (replies[-1]["decision"], replies[-1]["speaker_id"]) == ("match", "john")


def test_banking_walk_through(serve):
    server = serve(local=0, **{f"{kind}_keys": key for kind, key in KEYS.items()})
    replies = curl_replies(
        "docs/banking-app.md", server, **{f"{kind}_KEY": key for kind, key in KEYS.items()}
    )
    outcomes = [
        each.get("reason") or each.get("decision") or each.get("status") for each in replies
    ]
    assert outcomes[:4] == ["enrolled", "enrolled", "match", "replayed"]
    assert (len(replies[4]["events"]), replies[5], replies[6]["erased"]) == (4, {}, True)


def test_call_centre_walk_through(serve, tmp_path):
    server = serve(local=0, **{f"{kind}_keys": key for kind, key in KEYS.items()})
    replies = curl_replies(
        "docs/call-centre.md", server, **{f"{kind}_KEY": key for kind, key in KEYS.items()}
    )
    assert [reply["kind"] for reply in replies] == ["staff", "fraudster", "customer"]
    programs = dict(
        re.findall(r"```(js|java)\n(.*?)```", (ROOT / "docs/call-centre.md").read_text(), re.S)
    )
    (tmp_path / "Verify.java").write_text(programs["java"])
    (tmp_path / "webhook.mjs").write_text(programs["js"])
    (tmp_path / "line.raw").write_bytes(pcm("cori-3", "john-2"))
    options = {"env": environment(url=server.url, key=KEYS["QUERY"]), "cwd": tmp_path, "text": True}
    events = subprocess.check_output([program("java"), "Verify.java", "line.raw"], **options)
    assert json.loads(events.splitlines()[-1])["decision"] == "match"
    with subprocess.Popen(
        [program("node"), "webhook.mjs"], stdout=subprocess.PIPE, **options
    ) as webhook:
        twiml = ElementTree.fromstring("".join(next(webhook.stdout) for _ in range(4)))
        with connect(twiml.find("Start/Stream").get("url")) as socket:
            for message in twilio_media(saved(voice("john-3"), 8000, "ULAW", "RAW")):
                socket.send(json.dumps(message))
        assert webhook.stdout.read().split()[-1] == "match"


def test_manual_lists_every_error_code_and_setting():
    api, settings = ((ROOT / "docs" / name).read_text() for name in ("api.md", "settings.md"))
    assert [
        code for code, status in STATUSES.items() if not re.search(rf"\| {status} \| `{code}`", api)
    ] == []
    assert [
        name for name in Settings.model_fields if f"`TEMBR_{name.upper()}`" not in settings
    ] == []


def test_links_in_the_manual_lead_somewhere():
    pages = [*ROOT.glob("*.md"), *ROOT.glob("docs/*.md"), *ROOT.glob("models/*.md")]
    links = [
        (page, link)
        for page in pages
        for link in re.findall(r"\]\((?!http)([^)#]+)", page.read_text())
    ]
    assert len(links) > 10
    assert [(page.name, link) for page, link in links if not (page.parent / link).exists()] == []


def test_schemathesis_finds_no_fault(serve, tmp_path):
    key = "a" * 32
    server = serve(local=0, admin_keys=key)
    server.client.headers["Authorization"] = f"Bearer {key}"
    enrol_two(server.client)
    command = [
        *(Path(sys.executable).with_name("schemathesis"), "run", f"{server.url}/openapi.json"),
        *("--header", f"Authorization: Bearer {key}", "--seed", "1", "--max-examples", "20"),
        # Random bytes fit the schema of a file but are not audio, so they are rightly refused.
        *("--exclude-checks", "positive_data_acceptance"),
    ]
    result = subprocess.run(command, cwd=tmp_path, capture_output=True, text=True, timeout=600)
    assert result.returncode == 0, result.stdout
