import shutil
import subprocess
import sys
import tomllib
import zipfile
from contextlib import closing
from itertools import chain

import yaml
from packaging.requirements import Requirement
from packaging.utils import canonicalize_name
from packaging.version import Version

from tembr.settings import Settings
from tests.support.calls import enrol_two, who
from tests.support.programs import Server, program
from tests.support.sounds import ROOT

SERVE_FROM = """
import sys
sys.meta_path[:] = [finder for finder in sys.meta_path if "editable" not in repr(finder).lower()]
sys.path.insert(0, sys.argv.pop(1))
sys.modules["torch"] = sys.modules["matplotlib"] = None
from tembr.cli.main import run
run()
"""


def test_the_wheel_holds_every_file_and_serves_by_itself_without_pytorch_or_matplotlib(tmp_path):
    source = tmp_path / "source"
    for name in ("app", "examples", "models"):
        shutil.copytree(
            ROOT / name, source / name, ignore=shutil.ignore_patterns("__pycache__", "*.egg-info")
        )
    expected = {
        "tembr/" + str(path.relative_to(source)).removeprefix("app/tembr/")
        for path in source.rglob("*")
        if path.is_file()
    }
    for name in ("pyproject.toml", "README.md"):
        shutil.copy(ROOT / name, source)
    build = "from setuptools.build_meta import build_wheel; build_wheel('..')"
    subprocess.run([sys.executable, "-c", build], cwd=source, check=True, capture_output=True)
    with zipfile.ZipFile(next(tmp_path.glob("*.whl"))) as wheel:
        assert expected - set(wheel.namelist()) == set()
        wheel.extractall(tmp_path / "installed")
    command = [sys.executable, "-c", SERVE_FROM, tmp_path / "installed", "serve"]
    with closing(Server(tmp_path, command=command)) as server:
        enrol_two(server.client)
        assert who(server.client, "john-3") == "john"
        assert "<title>Tembr" in server.client.get("/").text


def test_every_dependency_is_pinned_to_a_public_version_that_it_allows():
    lines = (ROOT / "constraints.txt").read_text().splitlines()
    pairs = [line.split("==") for line in lines if not line.startswith("#")]
    pins = {canonicalize_name(name): Version(version) for name, version in pairs}
    assert [name for name, version in pins.items() if version.local] == []
    project = tomllib.loads((ROOT / "pyproject.toml").read_text())["project"]
    extras = [own for name, own in project["optional-dependencies"].items() if name != "bench"]
    for needed in map(Requirement, chain(project["dependencies"], *extras)):
        if needed.name not in ("tembr", "setuptools"):
            assert pins[canonicalize_name(needed.name)] in needed.specifier, needed


def compose(tmp_path, *arguments):
    (tmp_path / "env").touch()  # in place of a developer's own .env
    command = [program("docker-compose"), "--env-file", tmp_path / "env", *arguments, "config"]
    result = subprocess.run(command, cwd=ROOT, capture_output=True, text=True)
    assert result.returncode == 0, result.stderr
    return yaml.safe_load(result.stdout)["services"]


def test_compose_runs_one_container_by_default_and_holds_no_secret(tmp_path):
    services = compose(tmp_path)
    assert [name for name in services if not services[name].get("profiles")] == ["tembr"]
    assert not any(services["tembr"]["environment"].values())
    assert services["tembr"]["tmpfs"] == ["/tmp:mode=1777"]
    fixed_by_the_image = {"local", "host", "port", "data_dir", "database_url"}
    passed = {name.removeprefix("TEMBR_").lower() for name in services["tembr"]["environment"]}
    assert passed == set(Settings.model_fields) - fixed_by_the_image


def test_compose_profile_has_postgres_two_replicas_and_a_proxy(tmp_path):
    services = compose(tmp_path, "--profile", "replicas")
    assert {"postgres", "replica", "proxy"} < set(services)
    assert services["replica"]["deploy"]["replicas"] == 2
    assert not services["postgres"]["environment"]["POSTGRES_PASSWORD"]
