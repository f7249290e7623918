"""Commands that open the database themselves."""

from contextlib import closing
from pathlib import Path
from typing import Annotated

import typer

from tembr.core.errors import TembrError

app = typer.Typer()
DataDir = Annotated[
    Path | None, typer.Option(help="Where SQLite keeps the speakers. [default: tembr-data]")
]
ModelsDir = Annotated[
    Path | None,
    typer.Option(
        envvar="TEMBR_MODELS_DIR", help="Files from `tembr train`, used before the built-in ones."
    ),
]


@app.command()
def serve(
    local: Annotated[
        bool, typer.Option("--local", help="Ask for no key, and answer this machine only.")
    ] = False,
    host: Annotated[str | None, typer.Option(help="[default: 127.0.0.1]")] = None,
    port: Annotated[int | None, typer.Option(help="[default: 8000]")] = None,
    data_dir: DataDir = None,
    model: Annotated[Path | None, typer.Option(help="A calibrated voiceprint model.")] = None,
    models_dir: ModelsDir = None,
) -> None:
    """Run the service. Every setting is also a TEMBR_* variable."""
    from tembr.api.app import serve
    from tembr.settings import load_settings

    serve(
        load_settings(
            local=local or None,
            host=host,
            port=port,
            data_dir=data_dir,
            model=model,
            models_dir=models_dir,
        )
    )


@app.command()
def backup(file: Path, data_dir: DataDir = None) -> None:
    """Copy the database into a new FILE, also while the service runs."""
    from tembr.settings import load_settings
    from tembr.store.backup import back_up
    from tembr.store.store import Store

    with closing(Store.from_settings(load_settings(data_dir=data_dir), create=False)) as store:
        print(f"Copied {back_up(store, file).copied} speakers to {file}.")


@app.command()
def restore(
    file: Annotated[Path, typer.Argument(exists=True, dir_okay=False)], data_dir: DataDir = None
) -> None:
    """Add a backup's speakers to the database. Erased speakers stay erased."""
    from tembr.settings import load_settings
    from tembr.store.backup import restore

    merged = restore(file, load_settings(data_dir=data_dir))
    print(
        f"Restored {merged.copied} speakers. {merged.present} were there already, "
        f"and {merged.erased} stay erased."
    )
    if merged.conflicts:
        raise TembrError(
            "speaker_exists",
            f"The database has enrolments of its own for {merged.conflicts}, and keeps them. "
            "To have the backup's, restore into an empty database.",
        )


@app.command()
def encrypt(data_dir: DataDir = None) -> None:
    """Encrypt the database with TEMBR_ENCRYPTION_KEY.

    To change keys, give the present one as TEMBR_OLD_ENCRYPTION_KEY.
    """
    from tembr.settings import MAKE_A_KEY, load_settings
    from tembr.store.rekey import rekey
    from tembr.store.store import Store, ciphers_of, database_of, old_cipher_of

    settings = load_settings(data_dir=data_dir)
    if settings.encryption_key is None:
        raise TembrError(
            "invalid_settings", f"Set TEMBR_ENCRYPTION_KEY to the new key. {MAKE_A_KEY}"
        )
    new, old = ciphers_of(settings)[0], old_cipher_of(settings)
    with closing(Store(database_of(settings, create=False), new, old)) as store:
        print(f"Encrypted {rekey(store, new)} speakers. Start every replica with the new key.")
