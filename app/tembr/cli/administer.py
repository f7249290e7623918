"""Commands that open the database themselves."""

import time
from contextlib import closing
from pathlib import Path
from typing import Annotated

import typer

from tembr.cli.connection import AsCsv, AsJson, show
from tembr.core.errors import TembrError

app, models = typer.Typer(), typer.Typer()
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
    model: Annotated[
        Path | None, typer.Option(help="A calibrated voiceprint model, or `builtin`.")
    ] = None,
    models_dir: ModelsDir = None,
) -> None:
    """Run the service. Every setting is also a TEMBR_* variable."""
    from tembr.api.processes import serve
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
        done = rekey(store, new)
    print(f"Encrypted {done.speakers} speakers. Start every replica with the new key.")
    if done.unrewritten:
        print(
            "Rewriting these tables would stop the answers, so their free space still holds old "
            f"rows. Use pg_repack, or in a quiet hour: VACUUM FULL {', '.join(done.unrewritten)}"
        )


@app.command()
def expiring(
    days: Annotated[float | None, typer.Option(help="[default: TEMBR_EXPIRE_AFTER_DAYS]")] = None,
    data_dir: DataDir = None,
    as_json: AsJson = False,
    as_csv: AsCsv = False,
) -> None:
    """List the customers who would be erased for not having matched in so many days."""
    from tembr.progress import remark
    from tembr.service.describe import moment
    from tembr.service.erasing import expired
    from tembr.settings import DAY_SECONDS, load_settings
    from tembr.store.store import Store

    settings = load_settings(data_dir=data_dir, expire_after_days=days)
    if settings.expire_after_days is None:
        raise TembrError("invalid_request", "Give --days, or set TEMBR_EXPIRE_AFTER_DAYS.")
    wanted = expired(time.time() - settings.expire_after_days * DAY_SECONDS)
    with closing(Store.from_settings(settings, create=False)) as store:
        results = [
            {"speaker_id": each.id, "idle_since": moment(each.standing.idle_since).isoformat()}
            for page in store.pages(wanted)
            for each in page
        ]
    show(results, ("speaker_id", "idle_since"), as_json, as_csv)
    remark(f"{len(results)} customers would be erased. Nothing was changed.")


@models.command()
def save(
    folder: Annotated[Path, typer.Argument(exists=True, file_okay=False)], data_dir: DataDir = None
) -> None:
    """Write the database's voiceprint models into FOLDER, so that --model can name them."""
    from tembr.settings import load_settings
    from tembr.store.store import Store

    store = Store.from_settings(load_settings(data_dir=data_dir), create=False)
    with closing(store), store.reading() as reader:
        files = list(filter(None, map(reader.model_file, reader.state.models)))
    for place, file in enumerate(files):
        file.save(path := folder / f"voiceprint-{file.fingerprint[:12]}.npz", mode=0o600)
        print(f"Wrote {path}, {'a former model' if place else 'which new speakers get'}.")
