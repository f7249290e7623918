"""Enrolling and recognising on the web page."""

import re

import numpy as np
from playwright.sync_api import expect

from tests.support.browser import (
    MARKUP,
    NARROW,
    claim,
    confirm,
    drop,
    enrol_by_file,
    give,
    held,
    press,
    record_for,
    require_accessible,
    says,
    visit,
)
from tests.support.calls import enrol, enrol_two, listed, verify
from tests.support.sounds import hiss, saved, voice


def stored(server, speaker_id):
    return server.client.get(f"/speakers/{speaker_id}").json()


def verifications(server, speaker_id):
    events = server.client.get("/events", params={"speaker_id": speaker_id}).json()["events"]
    return [event["decision"] for event in events if event["action"] == "verify"]


def test_a_newcomer_enrols_by_keyboard_and_file_and_is_recognised(page, serve):
    server, addresses = serve(), []
    page.on("request", lambda request: addresses.append(request.url))
    page.goto(server.url)
    expect(page.locator("#answering")).to_contain_text(re.compile(r"equal error rate .* is \d"))
    name = page.get_by_label("Name or customer id")
    name.fill("john")
    page.keyboard.press("Tab")
    page.keyboard.press("Enter")
    expect(page.locator("#enrol .level")).not_to_have_attribute("aria-valuenow", "0")
    name.fill("the next person")
    expect(page.locator("#speech-text")).to_contain_text(re.compile("[4-9] s of speech"))
    page.keyboard.press("Tab")
    page.keyboard.press("Enter")
    says(page, "enrol", "john is enrolled")
    expect(name).to_have_value("the next person")
    used = page.evaluate("trackSettings")
    assert {used[each] for each in ("echoCancellation", "noiseSuppression", "autoGainControl")} == {
        False
    }
    for other in ("ljspeech", "cori"):
        enrol_by_file(page, other, f"{other}-1", f"{other}-2")
        says(page, "enrol", f"{other} is enrolled")
    give(page, "recognise", "john-1")
    expect(page.locator(".verdict strong")).to_have_text("john")
    expect(page.locator(".verdict")).to_contain_text("sounds male")
    expect(page.locator(".bar")).to_have_count(3)
    expect(page.locator(".spectrum polyline")).to_have_count(4)
    require_accessible(page)
    assert all(address.startswith(server.url) for address in addresses)


def test_speech_is_added_to_a_known_id_only_when_the_user_says_so(page, bank):
    visit(page, bank)
    name = page.get_by_label("Name or customer id")
    name.fill("speaker-0-00299")
    expect(page.locator("#name-note")).to_contain_text("speaker-0-00299 is enrolled already")
    enrol_by_file(page, "john", "john-1")
    says(page, "enrol", "john is enrolled")
    expect(name).to_have_value("")

    enrol_by_file(page, "john", "ljspeech-1")
    says(page, "enrol", "Is this the same person?")
    press(page, "Same person: add it")
    says(page, "enrol", "sounds like another person")
    name.fill("ljspeech")
    press(page, "Send again")
    says(page, "enrol", "ljspeech is enrolled")
    assert stored(bank, "john")["recording_count"] == 1

    enrol_by_file(page, "john", "john-2")
    press(page, "Same person: add it")
    says(page, "enrol", "john is enrolled, with")
    assert stored(bank, "john")["recording_count"] == 2
    enrol_by_file(page, "john", "john-3")
    press(page, "Replace…")
    confirm(page, "Replace")
    says(page, "enrol", "john is enrolled, with")
    assert stored(bank, "john")["recording_count"] == 1


def test_too_short_an_enrolment_is_completed_or_discarded(page, bank):
    visit(page, bank)
    enrol_by_file(page, "john", saved(voice("john-1")[:24000]))
    says(page, "enrol", re.compile(r"\d\ss of speech was kept for john"))
    press(page, "Discard")
    says(page, "enrol", "Nothing is stored for john")
    assert "john" not in listed(bank.client)

    enrol_by_file(page, "john", saved(voice("john-1")[:24000]))
    press(page, "Add more speech")
    expect(page.locator("#name-note")).to_have_text("The next recording is added to john.")
    give(page, "enrol", "john-2")
    says(page, "enrol", "john is enrolled")
    assert stored(bank, "john")["recording_count"] == 2


def test_users_text_stays_text_and_no_dropped_file_vanishes(page, bank):
    visit(page, bank)
    page.set_viewport_size(NARROW)
    page.get_by_label("Name or customer id").fill(MARKUP)
    drop(page, "enrol", "<b>.wav", saved(hiss(1)))
    says(page, "enrol", "“<b>.wav” holds no speech")
    with held(page, "**/enroll"):
        drop(page, "enrol", "call.wav", saved(voice("john-1"), 8000, "ULAW"))
        drop(page, "enrol", "<b>late.wav", saved(hiss(0.1)))
    says(page, "enrol", f"{MARKUP} is enrolled")
    says(page, "enrol", "telephone quality")
    expect(page.locator("#enrol .unsent")).to_contain_text("Not sent: “<b>late.wav”")
    claim(page, MARKUP)
    give(page, "recognise", saved(voice("john-2"), 8000, "ULAW"))
    expect(page.locator(".verdict strong")).to_have_text(MARKUP)
    expect(page.locator(".verdict")).to_be_in_viewport(ratio=0.95)
    assert page.locator("main img, main b").count() == 0
    label = page.locator(".bar bdi").first
    assert label.evaluate("node => node.scrollWidth <= node.clientWidth")


def test_a_match_is_gone_once_anything_else_is_heard(page, bank):
    enrol_two(bank.client)
    visit(page, bank)
    for card in ("recognise", "enrol"):
        page.get_by_label("Name or customer id").fill("cori")
        give(page, "recognise", "john-2")
        expect(page.locator(".verdict.good")).to_be_visible()
        record_for(page, card, 0)
        expect(page.locator(".verdict, .bar")).to_have_count(0)
        press(page.locator(f"#{card}"), "Cancel")
        says(page, card, "The recording was discarded")
        assert page.evaluate("track.readyState") == "ended"
    assert "cori" not in listed(bank.client)
    give(page, "recognise", "john-2")
    expect(page.locator(".verdict.good")).to_be_visible()
    give(page, "recognise", b"no sound")
    expect(page.locator("#recognise .message.bad")).to_be_in_viewport()
    expect(page.locator(".verdict, .bar")).to_have_count(0)


def test_a_recording_whose_answer_is_lost_is_sent_again_and_is_no_replay(page, bank):
    enrol_two(bank.client)
    visit(page, bank, "query")
    claim(page, "john")

    def lose_the_answer(route):
        sent = route.request.headers
        headers = {name: sent[name] for name in ("authorization", "x-request-id")}
        assert verify(bank.client, "john", "john-3", headers) == "match"
        route.abort()

    page.route("**/verify", lose_the_answer, times=1)
    give(page, "recognise", "john-3")
    says(page, "recognise", "The recording is kept here")
    press(page, "Send again")
    expect(page.locator(".verdict.good")).to_contain_text("Verified")
    give(page, "recognise", "john-3")
    expect(page.locator(".verdict.bad")).to_contain_text("heard before")


def test_a_second_voice_and_the_watchlist_are_shown(page, bank):
    enrol_two(bank.client)
    enrol(bank.client, "crook", "cori-1", "cori-2", kind="fraudster").raise_for_status()
    visit(page, bank)
    claim(page, "john")
    give(page, "recognise", saved(np.concatenate([voice("john-3"), voice("ljspeech-3")])))
    expect(page.locator(".verdict.bad")).to_contain_text("More than one person")
    expect(page.locator(".lane")).to_have_text([re.compile("Main voice"), re.compile("Another")])
    give(page, "recognise", "cori-3")
    says(page, "recognise", "A voice resembles crook on the watchlist")


def test_the_score_moves_during_a_live_verification(page, bank):
    enrol_two(bank.client)
    visit(page, bank, "query")
    claim(page, "nobody")
    press(page.locator("#recognise"), "Record")
    says(page, "recognise", "No customer has this id")
    claim(page, "john")
    record_for(page, "recognise", 3)
    expect(page.locator(".trace")).to_be_visible()
    expect(page.locator(".lane .fill").first).to_be_visible()
    expect(page.locator(".verdict strong")).to_have_text("Listening for john")
    press(page, "Stop")
    expect(page.locator(".verdict.good")).to_contain_text("Verified")
    assert verifications(bank, "john") == ["match", "match"]  # its first, and its end
    require_accessible(page)


def test_a_verification_is_uploaded_where_no_websocket_gets_through(page, bank):
    enrol_two(bank.client)
    page.route_web_socket("**", lambda socket: socket.close())
    visit(page, bank, "query")
    claim(page, "john")
    record_for(page, "recognise", 3)
    says(page, "recognise", "The live connection is lost")
    press(page, "Stop")
    expect(page.locator(".verdict.good")).to_contain_text("Verified")
    assert verifications(bank, "john") == ["match"]
