"""A consistent copy of a workspace in one file, bringing it back, and checking a workspace's files."""

import hashlib
import json
import zipfile
from collections.abc import Iterator
from pathlib import Path, PurePosixPath
from tempfile import TemporaryDirectory
from typing import IO

import sqlalchemy as sa

from periop.errors import InputError
from periop.store import catalogue, engines
from periop.store.database import DATABASE, DATABASE_URL, Store
from periop.store.migrating import FORMAT, copy_database

_MANIFEST = "periop-backup.json"
# Listed by the database, worked out again on demand, or of use only to a running program.
_NOT_LOOSE = {"data", "locks", "scratch", "results", DATABASE_URL}


def _copy(source: IO[bytes], target: IO[bytes] | None = None) -> str:
    digest = hashlib.sha256()
    while chunk := source.read(2**20):
        digest.update(chunk)
        if target:
            target.write(chunk)
    return digest.hexdigest()


def loose_files(folder: Path) -> Iterator[Path]:
    """The site's own files in a workspace: terms, guidelines, models and the like."""
    for top in sorted(folder.iterdir()):
        if top.name not in _NOT_LOOSE and not top.name.startswith((DATABASE, ".")):
            yield from (path for path in (top, *sorted(top.rglob("*"))) if path.is_file())


def back_up(store: Store, target: Path) -> int:
    """Writes a zip file, while other programs carry on. Returns the number of files in it."""
    with store.lease(), TemporaryDirectory(dir=store.folder, prefix=".backup") as scratch:
        database = Path(scratch) / DATABASE
        copy = engines.sqlite(database)
        with store.reading() as source, copy.execution_options(writes=True).begin() as connection:
            copy_database(source, connection)
            listed = {row.path: row.sha256 for row in source.execute(catalogue.files.select())}
        copy.dispose()
        paths = {DATABASE: database} | {name: store.folder / name for name in listed}
        paths |= {p.relative_to(store.folder).as_posix(): p for p in loose_files(store.folder) if p != target}
        digests = {}
        with zipfile.ZipFile(target, "w") as archive:
            for name, path in paths.items():
                with path.open("rb") as file, archive.open(name, "w", force_zip64=True) as member:
                    digests[name] = _copy(file, member)
                if digests[name] != listed.get(name, digests[name]):
                    raise InputError(f"{path} is damaged, so no backup was made. Restore an earlier one.")
            archive.writestr(_MANIFEST, json.dumps({"format": FORMAT, "files": digests}))
    return len(digests)


def restore(backup: Path, folder: Path) -> int:
    """Fills an empty folder from a backup, checking every file. Returns the number of files."""
    try:
        with zipfile.ZipFile(backup) as archive:
            manifest = json.loads(archive.read(_MANIFEST))
            if manifest["format"] > FORMAT:
                raise InputError(
                    f"{backup.name} is in workspace format {manifest['format']}. Upgrade periop."
                )
            (folder / "locks").mkdir()
            for name, digest in manifest["files"].items():
                path = folder / PurePosixPath(name)
                if not path.resolve().is_relative_to(folder.resolve()) or name == DATABASE_URL:
                    raise ValueError(f"it names {name}, which is no part of a backup")
                path.parent.mkdir(parents=True, exist_ok=True)
                with archive.open(name) as member, path.open("wb") as file:
                    if _copy(member, file) != digest:
                        raise ValueError(f"{name} has changed")
    except InputError:
        raise
    except (zipfile.BadZipFile, KeyError, ValueError, TypeError, EOFError, NotImplementedError) as error:
        raise InputError(f"{backup.name} is damaged or is not a periop backup: {error}.") from error
    return len(manifest["files"])


def damage(store: Store) -> tuple[int, list[str]]:
    """The number of data files checked, and what is wrong with them or with the database."""
    faults = []
    with store.lease():
        with store.reading() as connection:
            listed = connection.execute(sa.select(catalogue.files.c.path, catalogue.files.c.sha256)).all()
            if connection.dialect.name == "sqlite":
                said = connection.exec_driver_sql("PRAGMA integrity_check").scalars().all()
                faults += [f"{DATABASE}: {line}" for line in said if line != "ok"]
        for name, digest in listed:
            if not (store.folder / name).is_file():
                faults.append(f"{name} is missing")
                continue
            with (store.folder / name).open("rb") as file:
                if _copy(file) != digest:
                    faults.append(f"{name} does not match its checksum")
    return len(listed), faults
