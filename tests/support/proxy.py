"""The real nginx, with the configuration that is shipped."""

import socket
import subprocess
import time

from tests.support.programs import free_port, program
from tests.support.sounds import ROOT

_TEMPORARY = ("client_body", "proxy", "fastcgi", "uwsgi", "scgi")


class Nginx:
    def __init__(self, folder, upstream_url):
        nginx, port = program("/usr/sbin/nginx"), free_port()
        site = (ROOT / "deploy/nginx.conf").read_text()
        # Only the two addresses change. The upstream's is a number, so no name is looked up.
        for shipped, here in (
            ("listen 80;", f"listen 127.0.0.1:{port};"),
            ("http://replica:8000", upstream_url),
        ):
            assert shipped in site
            site = site.replace(shipped, here)
        paths = "".join(f"{kind}_temp_path {folder}/{kind};" for kind in _TEMPORARY)
        process = f"daemon off; master_process off; pid {folder}/pid;"
        (folder / "nginx.conf").write_text(f"{process} events {{}} http {{ {paths} {site} }}")
        self._process = subprocess.Popen([nginx, "-e", "stderr", "-c", folder / "nginx.conf"])
        self.url = f"http://127.0.0.1:{port}"
        while True:
            with socket.socket() as probe:
                if not probe.connect_ex(("127.0.0.1", port)):
                    return
            assert self._process.poll() is None, "nginx did not start"
            time.sleep(0.02)

    def close(self):
        self._process.kill()
        self._process.wait()
