from concurrent.futures import ThreadPoolExecutor
from itertools import combinations, product

import numpy as np
import pytest

from tembr.core.gender.code_table import code_evidence
from tembr.core.gender.mfcc import speech_cepstra
from tembr.core.gender.model import CodeModel
from tembr.core.model_file import ModelFile
from tembr.core.sound.speech import speech_of
from tembr.core.spectrum import linear
from tembr.core.spectrum.features import Spectra, SpectrumModel
from tests.support.calls import ask, enrol, enrol_two, refusal, who
from tests.support.sounds import VOICES, saved, voice, wav
from tests.support.speakers import fill


@pytest.mark.parametrize("method", ["voiceprint", "spectrum"])
def test_speakers_are_matched_and_a_stranger_is_not(enrolled, method):
    answers = [who(enrolled, f"{name}-3", method=method) for name in ("john", "ljspeech", "cori")]
    assert answers == ["john", "ljspeech", None]


def test_every_pair_votes_and_the_winner_matches_only_if_its_score_passes(client, detector):
    """The published features often elect the wrong one of three, which shows the rule at work."""

    def spectra(take):
        return Spectra.of(speech_of(voice(take), detector).samples)

    method, model = "spectrum_published", SpectrumModel(ModelFile.from_folder(None, "spectrum"))
    moments, outcomes = {}, set()
    for name in VOICES:
        enrol(client, name, f"{name}-1")
        moments[name] = model.moments([spectra(f"{name}-1")], method)
    for name, take in product(VOICES, "12"):
        votes, probe = dict.fromkeys(VOICES, 0), spectra(f"{name}-{take}").published
        for first, second in combinations(VOICES, 2):
            votes[second if linear.fit(moments[first], moments[second])(probe) > 0 else first] += 1
        reply = ask(client, "/identify", f"{name}-{take}", method=method).json()
        assert {each["speaker_id"]: each["votes"] for each in reply["candidates"]} == votes
        winner = reply["candidates"][0]["speaker_id"]
        assert votes[winner] == max(votes.values())
        assert reply["speaker_id"] == (name if winner == name else None)
        outcomes.add(reply["decision"])
    assert outcomes == {"match", "no_match"}


def test_verify_decides_by_the_score_that_identify_gives(enrolled):
    scores = {
        each["speaker_id"]: each["score"]
        for each in ask(enrolled, "/identify", "john-3").json()["candidates"]
    }
    for name, decision in (("john", "match"), ("ljspeech", "no_match")):
        reply = ask(enrolled, "/verify", "john-3", speaker_id=name).json()
        assert (reply["decision"], reply["score"]) == (decision, scores[name])


def test_a_large_gallery_raises_the_threshold_and_leaves_the_score(client, model):
    enrol_two(client)
    before = ask(client, "/identify", "john-3").json()
    fill(client.app.state.service.store, 200, model.embedding_size)
    after = ask(client, "/identify", "john-3", top_k=100).json()
    assert after["candidates"][0] == before["candidates"][0]
    assert after["threshold"] > before["threshold"]
    assert (before["threshold_extrapolated"], after["threshold_extrapolated"]) == (False, True)
    few = ask(client, "/identify", "john-3", candidates=["john", "ljspeech", "john"]).json()
    assert after["threshold"] > few["threshold"] + 2
    voted = ask(client, "/identify", "john-3", top_k=40, method="spectrum").json()
    assert [each["votes"] is not None for each in voted["candidates"]] == [True] * 32 + [False] * 8
    assert voted["candidates"][0]["speaker_id"] == "john"
    assert (voted["decision"], voted["threshold"]) == (after["decision"], after["threshold"])


def test_the_same_request_gives_the_same_reply_whatever_runs_beside_it(enrolled):
    others = [saved(voice("cori-1")[: 16000 + 7001 * step]) for step in range(8)]
    alone = ask(enrolled, "/identify", "john-3").json()
    with ThreadPoolExecutor(4) as pool:
        replies = list(
            pool.map(
                lambda audio: ask(enrolled, "/identify", audio).json(),
                [each for other in others for each in (other, "john-3")],
            )
        )
    assert replies[1::2] == [alone] * 8


def test_an_empty_gallery_is_no_match(client):
    reply = ask(client, "/identify", "john-3", method="spectrum").json()
    assert (reply["decision"], reply["speaker_id"], reply["candidates"]) == ("no_match", None, [])


@pytest.mark.parametrize(
    ("path", "fields", "expected"),
    [
        ("/verify", {"speaker_id": "nobody"}, (404, "unknown_speaker")),
        ("/verify", {"speaker_id": ["ljspeech", "john"]}, (422, "invalid_request")),
        ("/identify", {"candidates": ["john", "nobody"]}, (404, "unknown_speaker")),
        ("/identify", {"candidates": ""}, (422, "invalid_speaker_id")),
        ("/identify", {"candidate": "ljspeech"}, (422, "invalid_request")),
        ("/identify?candidates=ljspeech", {}, (422, "invalid_request")),
        ("/identify", {"false_accept_rate": ""}, (422, "invalid_request")),
        ("/identify", {"top_k": 101}, (422, "invalid_request")),
        ("/identify", {"method": "guess"}, (422, "invalid_request")),
        ("/identify", {"false_accept_rate": "nan"}, (422, "invalid_request")),
        ("/identify", {"false_accept_rate": 0.02}, (422, "unsupported_rate")),
        ("/identify", {"false_accept_rate": 1e-5}, (422, "unsupported_rate")),
        ("/nowhere", {}, (404, "not_found")),
        ("/speakers", {}, (405, "method_not_allowed")),
    ],
)
def test_bad_requests_are_refused(enrolled, path, fields, expected):
    assert refusal(ask(enrolled, path, "john-3", **fields)) == expected


def test_a_stricter_rate_raises_the_threshold(enrolled):
    usual, strict = (
        ask(enrolled, "/verify", "john-3", speaker_id="john", false_accept_rate=rate).json()
        for rate in (0.01, 0.001)
    )
    assert strict["threshold"] > usual["threshold"] > 0


@pytest.mark.parametrize("method", ["fused", "codes"])
def test_gender_of_the_example_voices(enrolled, method):
    replies = [
        ask(enrolled, "/gender", f"{name}-1", method=method).json()
        for name in ("john", "ljspeech", "cori")
    ]
    assert [reply["gender"] for reply in replies] == ["male", "female", "female"]
    assert all(0.5 < reply["confidence"] < 1 for reply in replies)


def test_the_codes_method_answers_from_the_code_table_alone(enrolled, detector):
    short = voice("john-1")[:24000]  # or both methods are as sure as they can be
    coder, speech = CodeModel.from_folder(None), speech_of(short, detector)
    codes = coder.ubm.codes(speech_cepstra(speech.narrow_samples, speech.is_speech))
    evidence = code_evidence(coder.table, codes)
    codes, fused = (
        ask(enrolled, "/gender", saved(short), method=method).json()["confidence"]
        for method in ("codes", "fused")
    )
    # It is lowered a little for the chance that this is no usual voice.
    assert codes == pytest.approx(coder.verdict(evidence, speech.seconds).confidence, abs=0.01)
    assert codes != fused


def test_classifiers_are_kept_as_files_listed_and_rebuilt_when_stale(start, tmp_path):
    client, kept = start(), tmp_path / "data/models/pairwise_spectrum.npz"
    enrol_two(client)
    who(client, "john-3", method="spectrum")
    of_two = kept.read_bytes()
    enrol(client, "cori", "cori-1", "cori-2")
    kept.write_bytes(of_two)
    assert who(start(), "cori-3", method="spectrum") == "cori"
    with np.load(kept) as arrays:
        assert len(arrays["weights"]) == 3
    kept.write_bytes(b"damaged")
    models = {model["file"]: model for model in client.get("/models").json()["models"]}
    assert models["pairwise_spectrum_published.npz"]["shapes"]["weights"] == [3, 50]
    assert models[kept.name]["size_bytes"] == kept.stat().st_size
    assert models["tree_ubm.npz"]["shapes"]["weights"] == [1024]
    assert (
        models["voiceprint.npz"]["fingerprint"]
        == ask(client, "/identify", "john-3").json()["model"]
    )


def test_an_empty_file_part_for_candidates_does_not_mean_everyone(enrolled):
    parts = (
        b'name="candidates"; filename=""\r\n\r\n',
        b'name="file"; filename="a"\r\n\r\n' + wav("john-3"),
    )
    body = b"".join(b"--b\r\nContent-Disposition: form-data; " + part + b"\r\n" for part in parts)
    headers = {"Content-Type": "multipart/form-data; boundary=b"}
    response = enrolled.post("/identify", content=body + b"--b--\r\n", headers=headers)
    assert refusal(response) == (422, "invalid_request")
