"""Moving a workspace's database from SQLite to PostgreSQL."""

import sqlalchemy as sa

from periop.errors import InputError
from periop.store import engines
from periop.store.database import DATABASE, DATABASE_URL, Store
from periop.store.migrating import copy_database


def move_to_postgres(store: Store, location: str) -> int:
    """Returns the rows moved. Until the last step, the workspace is still whole in SQLite."""
    if store.engine.dialect.name != "sqlite":
        raise InputError("This workspace is already in PostgreSQL. To go back, back it up and restore it.")
    target = engines.postgres(location)
    with store.changing_files() as scratch, store.writing() as source:
        with target.execution_options(writes=True).begin() as connection:
            if sa.inspect(connection).get_table_names():
                raise InputError("That PostgreSQL database already has tables. Give an empty one.")
            moved = copy_database(source, connection)
        (scratch / DATABASE_URL).write_text(location, "utf-8")
        (scratch / DATABASE_URL).replace(store.folder / DATABASE_URL)
        # A program that still has the old database open must fail, not write where nobody will look.
        source.exec_driver_sql("PRAGMA defer_foreign_keys=ON")
        old = sa.MetaData()
        old.reflect(source)
        old.drop_all(source)
        store.close()
    target.dispose()
    store.close()
    for path in store.folder.glob(f"{DATABASE}*"):
        path.unlink()
    return moved
