import asyncio

import httpx
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from tembr.api.form_parser import MAX_FIELDS, FormParser
from tembr.api.forms import EnrolForm, IdentifyForm
from tembr.core.errors import TembrError


def parsed(form, data, contents, piece_bytes=65536):
    """What comes out of a form as httpx writes it, fed in pieces."""
    request = httpx.Request("POST", "http://127.0.0.1", data=data, files=contents)
    body = request.read()

    async def pieces():
        for start in range(0, len(body), piece_bytes):
            yield body[start : start + piece_bytes]

    parser = FormParser(form, 3, None)
    items = asyncio.run(parser.parse(request.headers["content-type"], pieces())).multi_items()
    return [
        (name, value if isinstance(value, str) else (value.filename, value.file.read()))
        for name, value in items
    ]


@settings(max_examples=50)
@given(st.text(), st.lists(st.binary(), min_size=1, max_size=3), st.integers(1, 90))
def test_a_form_comes_out_as_it_went_in_however_it_is_cut(speaker_id, contents, piece_bytes):
    files = [("files", ("дзвінок.wav", b"\r\n--" + content)) for content in contents]
    assert parsed(EnrolForm, {"speaker_id": speaker_id}, files, piece_bytes) == [
        ("speaker_id", speaker_id),
        *files,
    ]


def test_fields_are_limited_in_number_and_length():
    file = {"file": ("a.wav", b"x")}
    assert len(parsed(IdentifyForm, {"candidates": ["a"] * MAX_FIELDS}, file)) == MAX_FIELDS + 1
    for candidates, cause in ((["a"] * (MAX_FIELDS + 1), "10000 fields"), ("a" * 4097, "longer")):
        with pytest.raises(TembrError, match=cause):
            parsed(IdentifyForm, {"candidates": candidates}, file)
