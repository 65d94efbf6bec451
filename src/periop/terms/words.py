"""Text as words, and finding known phrases among them. Nothing here matches approximately."""

import re
import tomllib
import unicodedata
from collections.abc import Callable, Iterable
from functools import cache
from importlib.resources import files
from typing import Any, Generic, TypeVar

T = TypeVar("T")
_WORD = re.compile(r"[a-z]+|\d+")
_SIGNS = str.maketrans({"μ": "u", "β": "beta ", "ß": "ss", "ø": "o", "æ": "ae"})


def data_text(name: str) -> str:
    return (files("periop.terms") / "data" / name).read_text("utf-8")


@cache
def data(name: str) -> dict[str, Any]:
    return tomllib.loads(data_text(f"{name}.toml"))


def listed(text: str) -> list[str]:
    """The items of a data file's comma-separated list."""
    return [item.strip() for item in text.split(",") if item.strip()]


def folded(text: str) -> str:
    """Lower case, without accents."""
    if text.isascii():
        return text.lower()
    split = unicodedata.normalize("NFKD", text).lower().translate(_SIGNS)
    return "".join(letter for letter in split if not unicodedata.combining(letter))


def words(text: str) -> list[str]:
    return _WORD.findall(folded(text))


def plain(text: str | None) -> str:
    """Its words, with single spaces between them: what the data files' patterns run on."""
    return " ".join(words(text or ""))


class Phrases(Generic[T]):
    """Whole-word phrases and their meanings. The longest phrase at a place wins."""

    def __init__(self, entries: Iterable[tuple[str, T]], spelling: Callable[[str], str] = str) -> None:
        self._spelling = spelling
        self._meanings = {tuple(map(spelling, words(phrase))): meaning for phrase, meaning in entries}
        self._longest: dict[str, int] = {}
        for phrase in self._meanings:
            self._longest[phrase[0]] = max(len(phrase), self._longest.get(phrase[0], 0))

    def split(self, text: list[str]) -> tuple[list[T], list[str]]:
        """The meanings found, in order, and the words left over."""
        spelt = tuple(map(self._spelling, text))
        found, left, at = [], [], 0
        while at < len(spelt):
            for length in range(min(self._longest.get(spelt[at], 0), len(spelt) - at), 0, -1):
                if (phrase := spelt[at : at + length]) in self._meanings:
                    found.append(self._meanings[phrase])
                    at += length
                    break
            else:
                left.append(text[at])
                at += 1
        return found, left

    def find(self, text: list[str]) -> list[T]:
        return self.split(text)[0]
