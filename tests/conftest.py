import os
from contextlib import ExitStack, closing

import pytest
from fastapi.testclient import TestClient
from hypothesis import settings
from threadpoolctl import threadpool_limits

from tembr.api.app import create_app
from tembr.core.model_file import ModelFile
from tembr.core.sound.detector import SpeechDetector
from tembr.service.customers import CustomerMirror
from tembr.service.roster import RosterMirror
from tembr.settings import Settings
from tembr.store.store import Store
from tests.support.calls import enrol_two
from tests.support.programs import Postgres, Server
from tests.support.speakers import built_in

settings.register_profile("seeded", derandomize=True, deadline=None, database=None)
settings.load_profile("seeded")
threadpool_limits(1)
# A developer's own settings must never point a test at their database.
for name in [name for name in os.environ if name.startswith("TEMBR_")]:
    del os.environ[name]


def pytest_addoption(parser):
    parser.addoption("--kills", type=int, default=10, help="Crashes in the crash test")


@pytest.fixture(scope="session", autouse=True)
def _nothing_is_pulled(tmp_path_factory):
    """No test may depend on whether this machine has a pretrained model."""
    os.environ["XDG_DATA_HOME"] = str(tmp_path_factory.mktemp("data-home"))


def _client(**settings):
    return TestClient(create_app(Settings(**{"local": True, **settings})), "http://127.0.0.1")


@pytest.fixture
def start(tmp_path):
    """Starts the application in this process, with the given settings."""
    with ExitStack() as stack:
        yield lambda **settings: stack.enter_context(
            _client(**{"data_dir": tmp_path / "data", **settings})
        )


@pytest.fixture
def client(start):
    return start()


@pytest.fixture(scope="session")
def enrolled(tmp_path_factory):
    """A service that knows john and ljspeech. Tests must leave them as they are."""
    with _client(data_dir=tmp_path_factory.mktemp("enrolled"), max_failed_attempts=0) as client:
        enrol_two(client)
        yield client


@pytest.fixture
def serve(tmp_path):
    """Starts a real server process, with the given settings."""
    with ExitStack() as stack:
        yield lambda **settings: stack.enter_context(closing(Server(tmp_path, **settings)))


@pytest.fixture(scope="session")
def postgres():
    with closing(Postgres()) as server:
        yield server


@pytest.fixture(params=["sqlite", "postgres"])
def database(request, tmp_path):
    """The settings that name an empty database of each kind."""
    if request.param == "sqlite":
        return {"data_dir": tmp_path / "data"}
    return {"database_url": request.getfixturevalue("postgres").new_database()}


@pytest.fixture(scope="session")
def model():
    return built_in()


@pytest.fixture(scope="session")
def detector():
    return SpeechDetector(ModelFile.from_folder(None, "speech_detector"))


@pytest.fixture
def open_store(model):
    with ExitStack() as stack:

        def opened(**settings):
            store = stack.enter_context(
                closing(Store.from_settings(Settings(**settings), create=True))
            )
            with store.writing() as writer:
                if writer.state.graph_id is None:
                    writer.set_model(model)
            return store

        yield opened


@pytest.fixture
def mirrors(model):
    """Opens a process's two mirrors of a store."""
    with ExitStack() as stack:

        def opened(store):
            rosters = RosterMirror(store, {model.graph_id: model})
            return rosters, stack.enter_context(closing(CustomerMirror(store, rosters)))

        yield opened
