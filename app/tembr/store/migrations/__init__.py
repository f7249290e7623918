"""Brings a database to the newest schema."""

from pathlib import Path

import sqlalchemy as sa
from alembic import command
from alembic.config import Config
from alembic.util import CommandError

from tembr.core.errors import TembrError


def migrate(connection: sa.Connection) -> None:
    """Inside the caller's write transaction, so that replicas that start together migrate once."""
    config = Config(attributes={"connection": connection})
    config.set_main_option("script_location", str(Path(__file__).parent).replace("%", "%%"))
    try:
        command.upgrade(config, "head")
    except CommandError as error:
        detail = f"The database is from a later release ({error}). Upgrade Tembr."
        raise TembrError("invalid_settings", detail) from error
