"""Everything that an operator can set. Each field is also a `TEMBR_*` variable."""

from pathlib import Path
from typing import Annotated, Any

from pydantic import BeforeValidator, Field, SecretStr, ValidationError
from pydantic_settings import BaseSettings, NoDecode, SettingsConfigDict

from tembr.core.cores import usable_cores
from tembr.core.errors import TembrError
from tembr.core.voiceprint.calibration import DEFAULT_FALSE_ACCEPT_RATE, LOOSEST_FALSE_ACCEPT_RATE

MIN_KEY_CHARACTERS = 32
MAKE_A_KEY = "Make one with: openssl rand -hex 32"
MEGABYTE = 2**20
DAY_SECONDS = 86_400
_MOST_DAYS = 36_500
# Each process has its own models, gallery and connections to the database.
_MOST_PROCESSES = 8


def _long_enough(key: str) -> str:
    if len(key.strip()) < MIN_KEY_CHARACTERS:
        raise ValueError(f"a key needs {MIN_KEY_CHARACTERS} characters or more. {MAKE_A_KEY}")
    return key.strip()


def _listed(keys: str | list[str]) -> list[str]:
    return [key for key in keys.split(",") if key.strip()] if isinstance(keys, str) else keys


Key = Annotated[SecretStr, BeforeValidator(_long_enough)]
Keys = Annotated[list[Key], NoDecode, BeforeValidator(_listed)]


class Settings(BaseSettings):
    model_config = SettingsConfigDict(env_prefix="TEMBR_", env_ignore_empty=True, frozen=True)

    local: bool = False
    host: str = "127.0.0.1"
    port: int = Field(8000, ge=0, le=65535)
    data_dir: Path = Path("tembr-data")
    database_url: SecretStr | None = None
    model: Path | None = None
    models_dir: Path | None = None
    false_accept_rate: float = Field(DEFAULT_FALSE_ACCEPT_RATE, gt=0, le=LOOSEST_FALSE_ACCEPT_RATE)
    max_failed_attempts: int = Field(5, ge=0)
    history_days: float = Field(90, ge=0, le=_MOST_DAYS)
    expire_after_days: float | None = Field(None, gt=0, le=_MOST_DAYS)

    query_keys: Keys = Field(default_factory=list)
    enrol_keys: Keys = Field(default_factory=list)
    admin_keys: Keys = Field(default_factory=list)
    encryption_key: Key | None = None
    old_encryption_key: Key | None = None
    next_encryption_key: Key | None = None

    max_request_mb: float = Field(256, gt=0)
    max_files: int = Field(200, gt=0)
    max_audio_minutes: float = Field(60, gt=0)
    upload_budget_mb: float = Field(512, gt=0)
    upload_timeout_seconds: float = Field(30, gt=0)
    workers: int = Field(default_factory=usable_cores, gt=0)
    processes: int | None = Field(None, gt=0)
    max_calls: int = Field(256, gt=0)
    max_queue: int = Field(64, ge=0)

    @property
    def process_count(self) -> int:
        return self.processes or min(self.workers, usable_cores(), _MOST_PROCESSES)


def load_settings(**given: Any) -> Settings:
    """The environment, overridden by what is given and not None."""
    try:
        return Settings(**{name: value for name, value in given.items() if value is not None})
    except ValidationError as error:
        # Pydantic's own message would quote the value, which may be a key.
        faults = (
            f"TEMBR_{str(fault['loc'][0]).upper()}: {fault['msg'].removeprefix('Value error, ')}"
            for fault in error.errors()
        )
        raise TembrError("invalid_settings", "; ".join(faults)) from None
