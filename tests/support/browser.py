"""What a user does on the web page, and what the page's tests look for."""

import re
from contextlib import closing, contextmanager

from axe_playwright_python.sync_playwright import Axe
from playwright.sync_api import expect

from tembr.settings import Settings
from tembr.store.store import Store
from tests.support.sounds import wav
from tests.support.speakers import built_in, fill

expect.set_options(timeout=30_000)
KEYS = {role: role * 8 for role in ("query", "enrol", "admin")}
CROWD = 300
WIDE, NARROW = {"width": 1200, "height": 800}, {"width": 320, "height": 568}
MARKUP = "<img src=x onerror=alert(1)>/?#%"
_DROPPED = """([name, bytes]) => {
  const transfer = new DataTransfer();
  transfer.items.add(new File([Uint8Array.from(bytes, (each) => each.charCodeAt())], name));
  return transfer;
}"""


def store_crowd(folder, count):
    """Their ids are `speaker-0-00000` and so on."""
    with closing(Store.from_settings(Settings(data_dir=folder / "data"), create=True)) as store:
        with store.writing() as writer:
            writer.set_model(built_in())
        fill(store, count, built_in().embedding_size)


def enter_key(page, key):
    page.get_by_label("Key", exact=True).fill(key)
    page.keyboard.press("Enter")


def visit(page, server, role="admin", view=""):
    page.goto(f"{server.url}/#{view}")
    enter_key(page, KEYS[role])
    expect(page.locator("#change-key")).to_have_text(f"{role.title()} key")


def press(scope, name):
    scope.get_by_role("button", name=name, exact=True).click()


def confirm(page, name):
    press(page.locator("#confirm-dialog"), name)


def show_view(page, name):
    page.get_by_role("link", name=name).click()


def give(page, card, *recordings):
    """Each is an example's name, or a WAV file's bytes."""
    contents = [wav(each) if isinstance(each, str) else each for each in recordings]
    page.locator(f"#{card} input[type=file]").set_input_files(
        [{"name": "take.wav", "mimeType": "audio/wav", "buffer": each} for each in contents]
    )


def drop(page, card, name, content):
    files = page.evaluate_handle(_DROPPED, [name, content.decode("latin-1")])
    page.dispatch_event(f"#{card}", "drop", {"dataTransfer": files})


def enrol_by_file(page, speaker_id, *recordings):
    page.get_by_label("Name or customer id").fill(speaker_id)
    give(page, "enrol", *recordings)


def claim(page, speaker_id):
    page.get_by_role("radio", name="Verify").check()
    page.get_by_label("Claimed id").fill(speaker_id)


def record_for(page, card, seconds):
    """Leaves it recording."""
    press(page.locator(f"#{card}"), "Record")
    expect(page.locator(f"#{card} .state")).to_have_text(re.compile(f"Recording, [{seconds}-9]"))


def open_speaker(page, speaker_id):
    show_view(page, "Speakers")
    page.get_by_label("Search by the start of an id").fill(speaker_id)
    expect(page.locator("#total")).to_have_text("1 speaker")
    page.locator("#speaker-list button").click()
    expect(page.locator("#history")).to_be_visible()


def says(page, card, text):
    """In a message that can be seen without scrolling."""
    message = page.locator(f"#{card} .message").filter(has_text=text)
    expect(message).to_be_in_viewport(ratio=0.95)


@contextmanager
def held(page, pattern):
    """Requests wait until the block ends."""
    routes = []
    page.route(pattern, lambda route: routes.append(route), times=1)
    yield
    while not routes:
        page.wait_for_timeout(10)
    routes[0].continue_()


def require_accessible(page):
    """By axe-core's rules, in the light on a wide screen and in the dark on a narrow one."""
    for scheme, size in (("dark", NARROW), ("light", WIDE)):
        page.emulate_media(color_scheme=scheme)
        page.set_viewport_size(size)
        results = Axe().run(page, options={"resultTypes": ["violations"]})
        assert not results.violations_count, results.generate_report()
        assert page.evaluate("document.documentElement.scrollWidth") <= size["width"]
