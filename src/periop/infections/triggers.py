"""The signs that the queue looks for, their words and codes, and what each is worth."""

import tomllib
from functools import cache
from typing import Any, Literal, Self

import polars as pl
from pydantic import Field, model_validator

from periop.infections.rulebook import Rule, built_in, parsed

Source = Literal["codes", "cultures", "medications", "orders", "surgeries", "stays", "measurements", "notes"]


class Kind(Rule):
    source: Source
    label: str
    points: float = Field(0, ge=0, le=100)
    strong: bool = False
    general: bool = False
    explains: bool = False
    quiet: bool = False


class CodeList(Rule):
    icd9: tuple[str, ...] = ()
    icd10: tuple[str, ...] = ()
    icd9proc: tuple[str, ...] = ()
    icd10pcs: tuple[str, ...] = ()
    other: tuple[str, ...] = ()


def _merged(under: Any, over: Any) -> Any:
    if not (isinstance(under, dict) and isinstance(over, dict)):
        return over
    return under | {name: _merged(under.get(name), value) for name, value in over.items()}


class Triggers(Rule):
    edition: str
    flag_at: float = Field(gt=0)
    reopen_at: float = Field(gt=0)
    published_weight: float = Field(ge=0)
    explained_share: float = Field(ge=0, le=1)
    fever_celsius: float
    white_count: float
    crp: float
    long_stay_days: int = Field(ge=1, le=366)
    kinds: dict[str, Kind]
    words: dict[str, str]
    codes: dict[str, CodeList]

    @model_validator(mode="before")
    @classmethod
    def _over_the_built_in(cls, given: dict[str, Any]) -> dict[str, Any]:
        """What a file leaves out keeps its built-in value, so that it still loads when signs are added."""
        shipped = tomllib.loads(built_in("triggers"))
        for part in ("kinds", "words", "codes"):
            if isinstance(given.get(part), dict) and (odd := sorted(set(given[part]) - set(shipped[part]))):
                raise ValueError(f'[{part}] has no "{odd[0]}". Change values, and add no names')
        return _merged(shipped, given)

    @model_validator(mode="after")
    def _valid_patterns(self) -> Self:
        for name, pattern in self.words.items():
            try:
                pl.Series([""]).str.contains(pattern)
            except pl.exceptions.ComputeError as error:
                raise ValueError(f"words.{name} is not a valid pattern") from error
        return self

    def says(self, text: str | pl.Expr, words: str) -> pl.Expr:
        """Whether the text holds the words of that name, and not those of `not_` that name."""
        lowered = (pl.col(text) if isinstance(text, str) else text).str.to_lowercase()
        found = lowered.str.contains(self.words[words])
        if exception := self.words.get(f"not_{words}"):
            found &= ~lowered.str.contains(exception)
        return found.fill_null(False)

    def table(self) -> pl.DataFrame:
        return pl.DataFrame(
            [{"kind": name, **kind.model_dump()} for name, kind in self.kinds.items()],
            schema_overrides={"points": pl.Float64},
        )


@cache
def triggers() -> Triggers:
    """The built-in triggers."""
    return parsed(Triggers, built_in("triggers"), "triggers")
