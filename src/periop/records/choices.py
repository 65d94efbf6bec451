"""Columns with a fixed set of values, read from the words that people use for them."""

import re
import tomllib
import unicodedata
from functools import cache
from importlib.resources import files

from periop.records.schema import Column

_GRADE_PREFIX = re.compile(r"^(?:asa(?: ps)?|wound class|class|classe) ?")
_GRADE = re.compile(r"(\d|[iv]+) ?(e)?(?: (\D.*|0))?")
# `words` drops signs, which would make a 1 of the -1 that stands for "missing", and of "<1" and "1?".
_QUALIFIED = re.compile(r"^\s*[-−.]\d|[<>≤≥]\s*\d\s*$|\?")
# A chart adds the reason: "Not given - patient refused", "Held by provider".
_WITHHELD = re.compile(r"(?:not given|not administered|held|withheld|refused|omitted|cancell?ed) (?!.*given)")


def words(text: str) -> str:
    """Lower case, without accents or punctuation."""
    plain = re.sub("[\u0300-\u036f]", "", unicodedata.normalize("NFKD", text))
    return " ".join(re.findall(r"[^\W_]+", plain.casefold()))


@cache
def _lists() -> dict[str, dict[str, list[str]]]:
    return tomllib.loads(files(__package__).joinpath("choices.toml").read_text("utf-8"))


def accepted(column: Column) -> list[str]:
    """The values that a column holds."""
    if column.kind == "flag":
        return ["yes", "no"]
    return [value for value in _lists()[column.choices or ""] if value]


@cache
def _meanings(column: Column) -> dict[str, str]:
    lists = [_lists()[name] for name in ("flag" if column.kind == "flag" else None, column.choices) if name]
    return {
        words(word): value
        for choices in lists
        for value, spellings in choices.items()
        for word in (value, *spellings)
    }


def meaning(column: Column, text: str) -> str | None:
    """The value that `text` stands for: "" if it says "not known", None if it is not understood."""
    if _QUALIFIED.search(text):
        return None
    meanings, said = _meanings(column), words(re.sub(r"(?<=\d)[.,]0+$", "", text))
    if column.choices == "dose_status" and _WITHHELD.match(said):
        return "held"
    if column.kind == "flag" or not column.whole or said in meanings:
        return meanings.get(said)
    # Grades come as "ASA III", "3E" or "2 - Clean-contaminated".
    grade = _GRADE.fullmatch(_GRADE_PREFIX.sub("", said))
    if not grade or (grade[3] and meanings.get(grade[3], meanings.get(grade[1])) != meanings.get(grade[1])):
        return None
    return meanings.get(grade[1])
