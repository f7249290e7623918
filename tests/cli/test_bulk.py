from types import SimpleNamespace

import pytest

from tembr.cli.bulk import enrol_all
from tembr.client import Client, ServiceError
from tembr.replies import Problem
from tests.support.calls import listed
from tests.support.sounds import wav


class Failing:
    """A client whose first enrolments fail with the given statuses."""

    def __init__(self, statuses, real=None):
        self.statuses, self.real = list(statuses), real

    def enroll(self, *arguments, **options):
        if self.statuses:
            status = self.statuses.pop(0)
            raise ServiceError(Problem(title="", status=status, code="", detail="", request_id=""))
        return self.real.enroll(*arguments, **options)


@pytest.fixture
def people(tmp_path):
    (tmp_path / "people/john").mkdir(parents=True)
    (tmp_path / "people/john/1.wav").write_bytes(wav("john-1"))
    return tmp_path / "people"


@pytest.fixture
def waits(monkeypatch):
    seconds = []
    monkeypatch.setattr("tenacity.nap.time", SimpleNamespace(sleep=seconds.append))
    return seconds


def test_a_busy_service_is_asked_again(serve, people, waits):
    server = serve()
    with Client(server.url) as client:
        [result] = enrol_all(Failing([503, 503], client), people, {})
    assert (result["status"], listed(server.client), waits) == ("enrolled", ["john"], [1, 2])


@pytest.mark.parametrize(("status", "expected"), [(503, [1, 2, 4, 8, 16]), (401, []), (500, [])])
def test_a_lasting_failure_ends_the_run_with_the_services_error(people, waits, status, expected):
    with pytest.raises(ServiceError) as failure:
        enrol_all(Failing([status] * 9), people, {})
    assert (failure.value.problem.status, waits) == (status, expected)
