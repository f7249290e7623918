"""Serves the web page and /docs, whose files lie beside this one."""

from pathlib import Path

from fastapi import APIRouter, Response

from tembr.core.errors import TembrError

_MEDIA_TYPES = {
    ".html": "text/html",
    ".css": "text/css",
    ".js": "text/javascript",
    ".svg": "image/svg+xml",
}
_FILES = {
    path.name: path for path in Path(__file__).parent.iterdir() if path.suffix in _MEDIA_TYPES
}
_COMMON_POLICY = (
    "default-src 'none'; script-src 'self'; connect-src 'self'; "
    "base-uri 'none'; form-action 'none'; frame-ancestors 'none'; "
)
_POLICY = _COMMON_POLICY + "style-src 'self'; img-src 'self'; require-trusted-types-for 'script'"
_SWAGGER_POLICY = _COMMON_POLICY + "style-src 'self' 'unsafe-inline'; img-src 'self' data:"
router = APIRouter(include_in_schema=False)


@router.get("/")
def index() -> Response:
    return page_file("index.html")


@router.get("/docs")
def docs() -> Response:
    return page_file("docs.html")


@router.get("/page/{name}")
def page_file(name: str) -> Response:
    if name not in _FILES:
        raise TembrError("not_found", "The page has no such file.")
    policy = _SWAGGER_POLICY if name == "docs.html" else _POLICY
    headers = {"Content-Security-Policy": policy, "Referrer-Policy": "same-origin"}
    return Response(
        _FILES[name].read_bytes(), headers=headers, media_type=_MEDIA_TYPES[_FILES[name].suffix]
    )
