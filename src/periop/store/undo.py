"""Taking back the latest import."""

from periop.errors import InputError
from periop.store import catalogue
from periop.store.database import Store
from periop.store.snapshot import Batch, Snapshot


def undo_last_import(store: Store) -> Batch:
    with store.changing_files():
        batches = [batch for batch in Snapshot.read(store).batches if batch.kind != "erasure"]
        if not any(batch.kind == "import" for batch in batches):
            raise InputError("There is no import to undo.")
        last = batches[-1]
        if last.kind != "import":
            raise InputError(
                "Rows from a feed have been stored on top of the last import, so it cannot be undone. "
                "Import corrected files instead."
            )
        with store.writing() as connection:
            connection.execute(catalogue.files.delete().where(catalogue.files.c.batch == last.id))
            marked = catalogue.batches.update().where(catalogue.batches.c.id == last.id)
            connection.execute(marked.values(undone=True))
    return last
