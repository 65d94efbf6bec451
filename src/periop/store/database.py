"""A workspace's folder and database: opening, migrating, and the locks around them."""

import shutil
import time
from collections.abc import Iterator
from contextlib import closing, contextmanager, suppress
from pathlib import Path
from uuid import uuid4

import sqlalchemy as sa
from filelock import FileLock, Timeout

from periop.errors import InputError
from periop.store import engines
from periop.store.catalogue import files
from periop.store.migrating import FORMAT, format_of, upgrade

_PATIENCE = 60
DATABASE = "periop.sqlite"
DATABASE_URL = "database.url"
"""Names the PostgreSQL database that has taken the SQLite file's place."""


def _held(lease: Path) -> bool:
    """A lease that nobody holds is removed."""
    try:
        with FileLock(lease, blocking=False):
            pass
    except Timeout:
        return True
    lease.unlink(missing_ok=True)
    return False


class Store:
    def __init__(self, folder: Path) -> None:
        self.folder = folder
        self._engine: sa.Engine | None = None

    @property
    def exists(self) -> bool:
        return any((self.folder / name).is_file() for name in (DATABASE, DATABASE_URL))

    @property
    def engine(self) -> sa.Engine:
        """The database, made or brought up to date on first use."""
        if self._engine is None:
            self._make_folder()
            moved = self.folder / DATABASE_URL
            engine = (
                engines.postgres(moved.read_text("utf-8").strip())
                if moved.is_file()
                else engines.sqlite(self.folder / DATABASE)
            )
            try:
                with FileLock(self.folder / "locks" / "open"):
                    self._migrate(engine)
            except sa.exc.OperationalError:
                raise
            except sa.exc.DatabaseError as error:
                raise InputError(f"{self.folder / DATABASE} is damaged. Restore it from a backup.") from error
            self._engine = engine
        return self._engine

    def _make_folder(self) -> None:
        if not (self.exists or (self.folder / "locks").is_dir()):
            if self.folder.is_file():
                raise InputError(f"{self.folder} is a file. A workspace is a folder.")
            self.folder.mkdir(parents=True, exist_ok=True)
            # These two are swept of files that the database does not list.
            taken = any((self.folder / name).exists() for name in ("data", "scratch"))
            if taken and not (self.folder / "locks").is_dir():
                raise InputError(f"{self.folder} holds other files. Give a new folder for the workspace.")
            self.folder.chmod(0o700)
        for name in ("locks", "data", "scratch"):
            (self.folder / name).mkdir(mode=0o700, exist_ok=True)

    def _migrate(self, engine: sa.Engine) -> None:
        with engine.connect() as connection:
            found = format_of(connection)
        if found > FORMAT:
            raise InputError(
                f"{self.folder} is in workspace format {found}, and this periop reads up to {FORMAT}. "
                "Upgrade periop."
            )
        if not found and any((self.folder / "data").iterdir()):
            raise InputError(
                f"{self.folder} has data files but has lost its database. Restore it from a backup."
            )
        if found < FORMAT:
            with engine.execution_options(writes=True).begin() as connection:
                upgrade(connection)

    def close(self) -> None:
        if self._engine:
            self._engine.dispose()
        self._engine = None

    @contextmanager
    def reading(self) -> Iterator[sa.Connection]:
        """A transaction that sees one state of the database."""
        with self.engine.begin() as connection:
            yield connection

    @contextmanager
    def writing(self) -> Iterator[sa.Connection]:
        """A transaction that holds the write lock. Keep it short: reviews and feeds wait for it."""
        with self.engine.execution_options(writes=True).begin() as connection:
            yield connection

    @contextmanager
    def lease(self) -> Iterator[None]:
        """Keeps every file that is live now from being deleted. A lease dies with its process."""
        self.engine  # noqa: B018
        path = self.folder / "locks" / f"reader-{uuid4().hex}"
        lease = FileLock(path, thread_local=False)
        with FileLock(self.folder / "locks" / "sweep"):
            lease.acquire()
        try:
            yield
        finally:
            lease.release()
            path.unlink(missing_ok=True)

    @contextmanager
    def changing_files(self) -> Iterator[Path]:
        """One import at a time, with a private scratch folder. Readers, reviews and feeds carry on."""
        self.engine  # noqa: B018
        with FileLock(self.folder / "locks" / "import"):
            scratch = self.folder / "scratch" / uuid4().hex
            scratch.mkdir()
            try:
                yield scratch
            finally:
                self._sweep()

    def destroy(self) -> None:
        """Deletes unlisted files, stored results and old database pages, once earlier readers are done."""
        earlier, patience = list((self.folder / "locks").glob("reader-*")), time.monotonic() + _PATIENCE
        while any(map(_held, earlier)) and time.monotonic() < patience:
            time.sleep(0.1)
        self._sweep(despite_readers=True)
        shutil.rmtree(self.folder / "results", ignore_errors=True)
        with closing(self.engine.raw_connection()) as connection:
            if self.engine.dialect.name == "sqlite":
                connection.cursor().execute("PRAGMA wal_checkpoint(TRUNCATE)")

    def _sweep(self, despite_readers: bool = False) -> None:
        """Deletes what an undone, refused or killed import left, unless a reader might hold it."""
        for folder in (self.folder / "scratch").iterdir():
            shutil.rmtree(folder, ignore_errors=True)
        with FileLock(self.folder / "locks" / "sweep"):
            if not despite_readers and any(map(_held, (self.folder / "locks").glob("reader-*"))):
                return
            with self.reading() as connection:
                live = set(connection.scalars(sa.select(files.c.path)))
        for folder in (self.folder / "data").iterdir():
            for path in folder.glob("*.parquet"):
                if path.relative_to(self.folder).as_posix() not in live:
                    path.unlink()
            with suppress(OSError):
                folder.rmdir()
