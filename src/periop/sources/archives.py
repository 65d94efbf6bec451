"""An extract that arrives as one zip file."""

import zipfile
from pathlib import Path
from uuid import uuid4

from periop.errors import InputError

UNPACKED_LIMIT = 20 * 2**30
_MEMBER_LIMIT = 100_000


def check_size(archive: zipfile.ZipFile, name: str) -> None:
    """The sizes that an archive declares bind it: reading stops at them."""
    members = archive.infolist()
    if sum(member.file_size for member in members) > UNPACKED_LIMIT or len(members) > _MEMBER_LIMIT:
        raise InputError(
            f"{name} unpacks to over {UNPACKED_LIMIT >> 30} GiB or {_MEMBER_LIMIT:,} files. "
            "Give its contents as a folder of CSV files."
        )


def unpacked(path: Path, scratch: Path) -> Path:
    """The folder that a zip file holds; any other path as it is."""
    if path.suffix.lower() != ".zip" or not path.is_file():
        return path
    folder = scratch / uuid4().hex
    folder.mkdir()
    try:
        with zipfile.ZipFile(path) as archive:
            check_size(archive, path.name)
            archive.extractall(folder)
    except (zipfile.BadZipFile, EOFError, RuntimeError, NotImplementedError) as error:
        raise InputError(f"{path.name} is damaged or needs a password. Unpack it first.") from error
    inside = [each for each in folder.iterdir() if each.name != "__MACOSX"]
    return inside[0] if len(inside) == 1 and inside[0].is_dir() else folder
