"""Keys, speakers and models on the web page."""

import re

import pytest
from playwright.sync_api import expect

from tests.support.browser import (
    CROWD,
    KEYS,
    MARKUP,
    NARROW,
    confirm,
    enrol_by_file,
    enter_key,
    give,
    open_speaker,
    press,
    require_accessible,
    says,
    show_view,
    store_crowd,
    visit,
)
from tests.support.calls import enrol, listed, verify
from tests.support.speakers import another_model, built_in


def test_the_page_offers_only_what_the_key_may_do(page, bank):
    name, dialog = page.get_by_label("Name or customer id"), page.locator("#key-dialog")
    page.goto(bank.url)
    enter_key(page, "wrong")
    says(page, "key-dialog", "not accepted")
    require_accessible(page)
    press(dialog, "Cancel")
    expect(page.get_by_text("Recognising takes a key")).to_be_visible()

    press(page.locator("#enrol"), "Enter a key")
    enter_key(page, KEYS["query"])
    expect(page.locator("#recognise .record")).to_be_visible()
    expect(page.get_by_text("Enrolling takes an enrol key")).to_be_visible()
    expect(name).to_be_hidden()

    page.locator("#change-key").click()
    enter_key(page, KEYS["enrol"])
    expect(name).to_be_visible()
    page.locator("#change-key").click()
    enter_key(page, "wrong")
    says(page, "key-dialog", "not accepted")
    page.keyboard.press("Escape")
    page.get_by_text("More options").click()
    expect(page.get_by_label("Enrol as")).to_be_hidden()
    page.get_by_label("Consent reference").fill("consent-7")
    enrol_by_file(page, "john", "john-1")
    says(page, "enrol", "john is enrolled")
    assert bank.client.get("/speakers/john").json()["consent_reference"] == "consent-7"
    expect(page.get_by_label("Consent reference")).to_have_value("")
    show_view(page, "Speakers")
    expect(page.get_by_text("erasing speakers takes an admin key")).to_be_visible()


def test_an_admin_stays_one_through_failed_requests(page, bank):
    page.route("**/key", lambda route: route.abort(), times=1)
    page.route("**/speakers?*", lambda route: route.fulfill(status=502), times=1)
    visit(page, bank, view="speakers")
    says(page, "people", "answered 502")
    press(page, "Try again")
    expect(page.locator("#total")).to_have_text(f"20 of {CROWD} speakers")


def test_a_crowd_is_counted_searched_and_opened_on_a_phone(page, bank):
    page.set_viewport_size(NARROW)
    visit(page, bank, view="speakers")
    assert page.locator("header").bounding_box()["height"] < 110
    press(page, "Show more")
    expect(page.locator("#total")).to_have_text(f"40 of {CROWD} speakers")
    last = page.locator("#speaker-list button").last
    last.click()
    expect(page.locator("#speaker-title")).to_have_text("speaker-0-00039")
    expect(page.locator("#speaker-title")).to_be_in_viewport()
    assert "00039" not in page.url
    page.go_back()
    expect(last).to_be_focused()
    expect(last).to_be_in_viewport()
    page.get_by_label("Search by the start of an id").fill("speaker-0-0029")
    expect(page.locator("#total")).to_have_text("10 speakers")
    page.get_by_role("radio", name="Staff").check()
    expect(page.locator("#total")).to_contain_text("No id starts with that")


def test_support_sees_why_a_customer_is_locked_and_puts_it_right(page, bank):
    enrol(bank.client, MARKUP, "john-1", "john-2", consent_reference="<b>7").raise_for_status()
    for _ in range(5):
        assert verify(bank.client, MARKUP, "ljspeech-3") == "low_score"
    visit(page, bank)
    open_speaker(page, MARKUP)
    expect(page.locator("#speaker-title")).to_have_text(f"{MARKUP} Locked")
    expect(page.locator("#speaker dl")).to_contain_text("<b>7")
    failures = page.locator("#history li").filter(
        has_text=re.compile("Low score.*score .* against")
    )
    expect(failures).to_have_count(5)
    expect(page.locator("#recordings li").first).to_contain_text("SNR")
    assert page.locator("main img, main b").count() == 0
    require_accessible(page)

    press(page, "Clear the lockout")
    says(page, "speaker", "cleared")
    expect(page.get_by_text("Locked", exact=True)).to_have_count(0)
    press(page, "Remove recording 2")
    confirm(page, "Remove")
    expect(page.locator("#recordings li")).to_have_count(1)
    expect(page.locator("#history li").filter(has_text="Record viewed")).to_have_count(1)
    press(page, "Verify")
    give(page, "recognise", "john-3")
    expect(page.locator(".verdict.good strong")).to_have_text(MARKUP)


def test_erasing_and_opting_out_leave_nothing_on_the_page(page, bank):
    visit(page, bank)
    for ending, outcome in (("Erase", "Erased cori"), ("Opt out", "cori is erased")):
        enrol_by_file(page, "cori", "cori-1")
        says(page, "enrol", "cori is enrolled")
        give(page, "recognise", "cori-2")
        expect(page.locator(".verdict")).to_be_visible()
        open_speaker(page, "cori")
        press(page.locator("#speaker"), ending)
        confirm(page, "Cancel")
        assert "cori" in listed(bank.client)
        press(page.locator("#speaker"), ending)
        confirm(page, ending)
        says(page, "people", outcome)
        assert "cori" not in listed(bank.client)
        show_view(page, "Voices")
        expect(page.locator("[data-view=voices]")).not_to_contain_text("cori")

    enrol_by_file(page, "cori", "cori-1")
    says(page, "enrol", "This id has opted out")
    show_view(page, "Speakers")
    page.get_by_label("Id to bar or allow").fill("cori")
    press(page, "Lift the opt-out")
    says(page, "opt-outs", "cori can be enrolled again")
    show_view(page, "Voices")
    press(page, "Send again")
    says(page, "enrol", "cori is enrolled")


def test_staff_and_the_watchlist_are_managed_among_the_speakers(page, bank):
    visit(page, bank)
    for tab, button, speaker_id, outcome in (
        ("Staff", "Enrol staff", "ljspeech", "ljspeech is enrolled as staff"),
        ("Watchlist", "Add to the watchlist", "cori", "cori is on the watchlist"),
    ):
        show_view(page, "Speakers")
        page.get_by_role("radio", name=tab).check()
        press(page, button)
        enrol_by_file(page, speaker_id, f"{speaker_id}-1")
        says(page, "enrol", outcome)
        expect(page.locator("#kind")).to_have_value("customer")
        show_view(page, "Speakers")
        expect(page.locator("#speaker-list li")).to_have_text([re.compile(f"{speaker_id} {tab}")])


def test_a_migration_shows_its_progress_and_who_has_not_moved(page, serve, tmp_path):
    store_crowd(tmp_path, 3)
    file = built_in().file
    page.goto(serve(model=another_model(tmp_path)).url)
    expect(page.locator("#answering")).to_contain_text(re.compile("Successor.*0 of 3 speakers"))
    enrol_by_file(page, "john", "john-1")
    expect(page.locator("#answering")).to_contain_text("1 of 4 speakers are on the new model")
    show_view(page, "Models")
    expect(page.locator("#model-cards .badge")).to_have_text(["Answers", "Former"])
    clean = page.get_by_role("row", name="Clean").first.get_by_role("cell").first.inner_text()
    assert float(clean.rstrip("%")) / 100 == pytest.approx(
        file.header["measured"]["conditions"]["clean"]["eer"], rel=0.05
    )
    require_accessible(page)
    press(page, "Show who has not moved")
    expect(page.locator("#speaker-list li")).to_have_text([re.compile("Former model")] * 3)
