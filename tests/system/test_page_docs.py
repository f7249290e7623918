from tests.support.calls import enrol_two
from tests.support.sounds import EXAMPLES

FORM_SPY = """
const send = window.fetch;
window.fetch = (url, request) => {
  if (request?.body) window.sentFields = [...request.body.keys()].sort();
  return send(url, request);
};
"""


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
