import os
from contextlib import ExitStack

import numpy as np
import pytest
from playwright.sync_api import expect, sync_playwright

from tests.support.calls import enrol_two
from tests.support.programs import program
from tests.support.sounds import EXAMPLES, hiss, saved, voice

expect.set_options(timeout=60_000)
MARKUP = "<img src=x onerror=alert(1)>"
SPY = """
const open = navigator.mediaDevices.getUserMedia.bind(navigator.mediaDevices);
navigator.mediaDevices.getUserMedia = async (wanted) => {
  const stream = await open(wanted);
  window.trackSettings = stream.getAudioTracks()[0].getSettings();
  return stream;
};
"""
FORM_SPY = """
const send = window.fetch;
window.fetch = (url, request) => {
  if (request?.body) window.sentFields = [...request.body.keys()].sort();
  return send(url, request);
};
"""


@pytest.fixture
def page(tmp_path):
    """A browser whose microphone hears john, and whose page may raise no error."""
    microphone = tmp_path / "microphone.wav"
    microphone.write_bytes(
        saved(np.concatenate([voice(f"john-{take}") for take in (1, 2, 3)]), 48000)
    )
    flags = [
        "--use-fake-ui-for-media-stream",
        "--use-fake-device-for-media-stream",
        f"--use-file-for-fake-audio-capture={microphone}",
        "--disable-background-networking",
    ]
    with ExitStack() as stack:
        browser = stack.enter_context(sync_playwright()).chromium.launch(
            executable_path=program("chromium"), args=flags, chromium_sandbox=os.geteuid() != 0
        )
        stack.callback(browser.close)
        page, faults = browser.new_page(viewport={"width": 1130, "height": 800}), []
        page.on("pageerror", lambda error: faults.append(error))
        page.on(
            "console",
            lambda line: "Content Security Policy" in line.text and faults.append(line.text),
        )
        page.add_init_script(SPY)
        yield page
        assert faults == []


def give(page, card, *names):
    page.locator(f"#{card} input[type=file]").set_input_files(
        [EXAMPLES / f"{name}.wav" for name in names]
    )


def test_a_newcomer_enrols_two_people_and_is_recognised(page, serve, tmp_path):
    server, addresses = serve(), []
    page.on("request", lambda request: addresses.append(request.url))
    page.goto(server.url)
    page.get_by_label("Name or customer id").fill("john")
    page.keyboard.press("Tab")
    page.keyboard.press("Enter")
    expect(page.locator("#enrol .level")).not_to_have_attribute("aria-valuenow", "0")
    expect(page.locator("#speech-text")).to_contain_text("6 s of speech")
    page.keyboard.press("Enter")
    expect(page.locator("#enrol .messages")).to_contain_text("john is enrolled")
    used = page.evaluate("trackSettings")
    assert [used[name] for name in ("echoCancellation", "noiseSuppression", "autoGainControl")] == [
        False
    ] * 3
    for name in ("ljspeech", "cori"):
        page.get_by_label("Name or customer id").fill(name)
        give(page, "enrol", f"{name}-1", f"{name}-2")
        expect(page.locator("#enrol .messages")).to_contain_text(f"{name} is enrolled")
    page.locator("#recognise .record").click()
    expect(page.locator(".verdict strong")).to_have_text("john")
    expect(page.locator(".verdict")).to_contain_text("sounds male")
    expect(page.locator(".bar")).to_have_count(3)
    expect(page.locator(".spectrum polyline")).to_have_count(4)
    page.screenshot(path=tmp_path / "wide.png", full_page=True)
    page.get_by_text("Models").click()
    expect(page.locator("#models")).to_contain_text("pairwise_spectrum.npz")
    page.set_viewport_size({"width": 360, "height": 740})
    page.screenshot(path=tmp_path / "phone.png", full_page=True)
    assert page.evaluate("document.documentElement.scrollWidth") <= 360
    assert all(address.startswith(server.url) for address in addresses)


def test_ids_and_file_names_stay_text_and_dropped_files_get_advice(page, serve):
    page.goto(serve().url)
    page.get_by_label("Name or customer id").fill(MARKUP)

    def drop(name, samples):
        make = (
            "([name, bytes]) => "
            "{ const d = new DataTransfer();"
            "d.items.add(new File([new Uint8Array(bytes)], name)); return d; }"
        )
        files = page.evaluate_handle(make, [name, list(saved(samples, 8000, "ULAW"))])
        page.dispatch_event("#enrol", "drop", {"dataTransfer": files})

    drop("<b>.wav", hiss(1))
    expect(page.locator("#enrol .messages")).to_contain_text("“<b>.wav” holds no speech")
    drop("call.wav", voice("john-1"))
    expect(page.locator("#enrol .messages")).to_contain_text("telephone quality")
    expect(page.locator("#speakers bdi")).to_have_text(MARKUP)
    assert page.locator("main img, main b").count() == 0
    page.get_by_label(f"Delete {MARKUP}").click()
    page.locator("#delete-dialog .danger").click()
    expect(page.locator("#speakers")).to_have_text("No one is enrolled yet.")


def test_the_page_asks_for_a_key_and_works_with_a_query_key(page, serve):
    server = serve(local=0, admin_keys="a" * 32, query_keys="q" * 32)
    server.client.headers["Authorization"] = f"Bearer {'a' * 32}"
    enrol_two(server.client)
    page.goto(server.url)
    for key, hint in (("wrong", "does not store it"), ("q" * 32, "not accepted")):
        expect(page.locator("#key-hint")).to_contain_text(hint)
        page.locator("#key").fill(key)
        page.keyboard.press("Enter")
    expect(page.locator("#speakers")).to_contain_text("takes an admin key")
    give(page, "recognise", "ljspeech-3")
    expect(page.locator(".verdict strong")).to_have_text("ljspeech")
    give(page, "recognise", "cori-3")
    expect(page.locator(".verdict strong")).to_have_text("No match")


def test_the_forms_of_docs_send_what_was_filled_in_and_no_more(page, serve):
    server = serve()
    enrol_two(server.client)
    page.add_init_script(FORM_SPY)
    page.goto(f"{server.url}/docs")

    def opened(operation, speaker_id=None):
        form = page.locator(f"#operations-Voices-{operation}")
        form.locator(".opblock-summary-control").click()
        form.get_by_role("button", name="Try it out").click()
        form.locator("input[type=file]").set_input_files(EXAMPLES / "john-3.wav")
        if speaker_id:
            form.locator("[data-property-name=speaker_id] input").fill(speaker_id)
        return form

    def executed(form):
        page.wait_for_timeout(500)  # Swagger UI takes in typed text after 350 ms
        with page.expect_response(lambda response: response.request.method == "POST") as reply:
            form.get_by_role("button", name="Execute").click()
        assert reply.value.ok, reply.value.text()
        return page.evaluate("window.sentFields"), reply.value.json()

    identify = opened("identify")
    fields, reply = executed(identify)
    assert (fields, reply["speaker_id"]) == (["file", "method", "top_k", "with_spectra"], "john")
    candidates = identify.locator("[data-property-name=candidates]")
    for name in ("john", "ljspeech"):
        candidates.get_by_role("button", name="Add string item").click()
        candidates.locator("input").last.fill(name)
        page.wait_for_timeout(500)
    assert executed(identify)[0].count("candidates") == 2
    assert executed(opened("verify", "john"))[0] == ["file", "speaker_id"]
    assert executed(opened("gender"))[0] == ["file", "method"]
    assert executed(opened("enroll", "twin"))[0] == ["files", "mode", "speaker_id"]
