"""Brings a database to the newest schema."""

from pathlib import Path

import sqlalchemy as sa
from alembic import command
from alembic.config import Config
from alembic.runtime.migration import MigrationContext
from alembic.script import ScriptDirectory
from alembic.util import CommandError

from tembr.core.errors import TembrError

_FOLDER = Path(__file__).parent


def is_newest(connection: sa.Connection) -> bool:
    stored = MigrationContext.configure(connection).get_current_revision()
    return stored == ScriptDirectory(_FOLDER).get_current_head()


def migrate(connection: sa.Connection) -> None:
    """Inside the caller's write transaction, so that replicas that start together migrate once."""
    config = Config(attributes={"connection": connection})
    config.set_main_option("script_location", str(_FOLDER).replace("%", "%%"))
    try:
        command.upgrade(config, "head")
    except CommandError as error:
        detail = f"The database is from a later release ({error}). Upgrade Tembr."
        raise TembrError("invalid_settings", detail) from error
