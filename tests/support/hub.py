"""A stand-in for Hugging Face."""

import json
import threading
from contextlib import contextmanager
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer

from tembr.training.pretrained.hub import CAMPPLUS

COMMIT = "c" * 40
CAMPPLUS_ROUTE = f"/{CAMPPLUS.repository}/resolve/{CAMPPLUS.revision}/{CAMPPLUS.file_name}"


def repository(name, file_name, content, licence):
    """Its routes."""
    about = {"id": name, "sha": COMMIT, "cardData": {"license": licence}}
    return {
        f"/api/models/{name}": json.dumps(about).encode(),
        f"/{name}/resolve/{COMMIT}/{file_name}": content,
    }


@contextmanager
def hub(routes, monkeypatch, folder):
    """Commands started meanwhile download from it, and keep what they pull under `folder`."""

    class Handler(BaseHTTPRequestHandler):
        def do_HEAD(self):
            content = routes.get(self.path.partition("?")[0], b"")
            self.send_response(200 if content else 404)
            self.send_header("Content-Length", str(len(content)))
            self.send_header("ETag", '"e"')
            self.send_header("X-Repo-Commit", COMMIT)
            self.end_headers()
            if self.command == "GET":
                self.wfile.write(content)

        do_GET = do_HEAD

    with ThreadingHTTPServer(("127.0.0.1", 0), Handler) as server:
        threading.Thread(target=server.serve_forever, args=[0.01], daemon=True).start()
        monkeypatch.setenv("HF_ENDPOINT", f"http://127.0.0.1:{server.server_port}")
        monkeypatch.setenv("HF_HOME", str(folder / "hub"))
        monkeypatch.setenv("XDG_DATA_HOME", str(folder / "share"))
        try:
            yield
        finally:
            server.shutdown()
