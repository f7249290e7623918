"""The browser and the servers that the page's tests share."""

import os
from contextlib import closing
from urllib.parse import quote

import numpy as np
import pytest
from playwright.sync_api import sync_playwright

from tests.support.browser import CROWD, KEYS, WIDE, store_crowd
from tests.support.calls import listed
from tests.support.programs import Server, program
from tests.support.sounds import saved, voice

_MICROPHONE_SPY = """
const open = navigator.mediaDevices?.getUserMedia.bind(navigator.mediaDevices);
if (open) navigator.mediaDevices.getUserMedia = async (wanted) => {
  const stream = await open(wanted);
  window.track = stream.getAudioTracks()[0];
  window.trackSettings = track.getSettings();
  return stream;
};
"""


# Not for the session: Playwright keeps an event loop running, and other tests start their own.
@pytest.fixture(scope="module")
def browser(tmp_path_factory):
    """Its microphone hears john's third recording, and then the others."""
    microphone = tmp_path_factory.mktemp("browser") / "microphone.wav"
    microphone.write_bytes(saved(np.concatenate([voice(f"john-{n}") for n in (3, 2, 1)]), 48000))
    flags = [
        "--use-fake-ui-for-media-stream",
        "--use-fake-device-for-media-stream",
        f"--use-file-for-fake-audio-capture={microphone}",
        "--disable-background-networking",
    ]
    with sync_playwright() as playwright:
        chromium = playwright.chromium.launch(
            executable_path=program("chromium"), args=flags, chromium_sandbox=os.geteuid() != 0
        )
        with closing(chromium):
            yield chromium


@pytest.fixture
def page(browser):
    """It may raise no error, and break no rule of its content security policy."""
    with closing(browser.new_page(viewport=WIDE)) as page:
        faults = []
        page.on("pageerror", lambda error: faults.append(error))
        page.on(
            "console",
            lambda line: "Content Security Policy" in line.text and faults.append(line.text),
        )
        page.add_init_script(_MICROPHONE_SPY)
        yield page
        assert faults == []


@pytest.fixture(scope="session")
def _bank(tmp_path_factory):
    store_crowd(folder := tmp_path_factory.mktemp("bank"), CROWD)
    keys = {f"{role}_keys": key for role, key in KEYS.items()}
    with closing(Server(folder, local=0, **keys)) as server:
        server.client.headers["Authorization"] = f"Bearer {KEYS['admin']}"
        yield server, set(listed(server.client))


@pytest.fixture
def bank(_bank):
    """A server with a key of each role and a crowd. Whomever a test enrols is erased after it."""
    server, crowd = _bank
    yield server
    for speaker_id in set(listed(server.client)) - crowd:
        server.client.delete(f"/speakers/{quote(speaker_id, safe='')}").raise_for_status()
