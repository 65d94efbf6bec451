"""Which of a site's measurements, drugs and words a model uses. It is settled without any outcome."""

from dataclasses import asdict, dataclass, field
from datetime import timedelta
from typing import Any, Self

import numpy as np
import polars as pl

from periop import terms
from periop.errors import InputError
from periop.forecasts import events
from periop.forecasts.knowledge import knowledge, label_of
from periop.forecasts.moments import CLOSURE, EXTRA
from periop.forecasts.readings import NO_UNIT, Charted
from periop.records import Records, numbers
from periop.signals.spans import summaries

HOUR = timedelta(hours=1)
SHORTEST_WINDOW, LONGEST_WINDOW = timedelta(minutes=10), timedelta(days=14)
FEWEST_PATIENTS = 10
"""A name or word that fewer patients share is not used, so that a model file holds nobody's own."""

_STEPS = (1, 2, 5, 10, 15, 30, 60, 120, 180, 240, 360)
_MOST_CELLS = 72
_MOST = {"during": 64, "before": 48, "medicine": 30, "dose": 20, "ingredient": 20, "word": 100}
_MOST_MONITORED = 12
_MOST_CATEGORIES = 100
_SURVEY = pl.Schema({"kind": pl.String, "name": pl.String, "patients": pl.Int64, "interval": pl.Float64})
WORDS = pl.col("procedure").str.to_lowercase().str.extract_all(r"\p{L}{4,}")


@dataclass(frozen=True)
class Signal:
    name: str
    label: str
    unit: str
    interval: float
    """The usual minutes between its readings."""
    monitored: bool
    """Read often enough to have a shape within a window."""

    @classmethod
    def named(cls, name: str, interval: float = np.inf, monitored: bool = False) -> Self:
        measure, _, written = name.removesuffix(NO_UNIT).partition(" [")
        unit = terms.MEASURES[name].unit if name in terms.MEASURES else written.removesuffix("]")
        return cls(name, label_of(measure), "" if unit == "none" else unit, interval, monitored)

    @property
    def measure(self) -> str:
        return self.name.partition(" [")[0]

    @property
    def is_output(self) -> bool:
        """Each reading is an amount since the last, such as urine."""
        return self.name in terms.MEASURES and terms.MEASURES[self.name].kind == "output"

    @property
    def bridge(self) -> float:
        """The longest gap that is interpolated, in minutes. A signal this old is stale."""
        return max(10, 3 * self.interval)

    @property
    def carry(self) -> float:
        return max(5, 1.5 * self.interval)


@dataclass(frozen=True)
class Plan:
    minutes: int
    """The length of the window."""
    step: int
    signals: list[Signal] = field(default_factory=list)
    """Measured during operations; the monitored ones first."""
    results: list[Signal] = field(default_factory=list)
    """Measured before them."""
    names: dict[str, list[str]] = field(default_factory=dict)
    """The drug classes, ingredients and words in use, by kind."""
    categories: dict[str, list[str]] = field(default_factory=dict)
    """The values in use, for each text column."""
    extras: dict[str, str] = field(default_factory=dict)
    """The site's own columns, and when each is known."""
    decimal_marks: dict[str, str] = field(default_factory=dict)
    """For those of them that hold numbers."""

    @property
    def cells(self) -> int:
        return -(-self.minutes // self.step)

    @property
    def monitored(self) -> list[Signal]:
        return [signal for signal in self.signals if signal.monitored]

    def to_state(self) -> dict[str, Any]:
        return asdict(self)

    @classmethod
    def from_state(cls, state: dict[str, Any]) -> Self:
        signals = {key: [Signal(**each) for each in state[key]] for key in ("signals", "results")}
        return cls(**state | signals)


def duration(minutes: int) -> str:
    return f"{minutes // 60} h" if minutes > 60 and not minutes % 60 else f"{minutes} min"


def grid_step(window: timedelta) -> int:
    """The shortest round number of minutes that gives a window 72 cells or fewer."""
    if not SHORTEST_WINDOW <= window <= LONGEST_WINDOW or window % timedelta(minutes=1):
        raise InputError("The window must be a whole number of minutes, from 10 minutes to 14 days.")
    return next(step for step in _STEPS if window <= timedelta(minutes=step * _MOST_CELLS))


def as_category(column: str) -> pl.Expr:
    return pl.col(column).cast(pl.String).str.strip_chars().str.to_lowercase()


def as_numbers(text: pl.Series, mark: str) -> pl.Series:
    return numbers.parse(text, lambda _: "," if mark == "," else ".", doubt_points=mark == ",")["number"]


def _text_columns(moments: pl.DataFrame) -> list[str]:
    stated = [name for name in moments.columns if name.startswith(EXTRA)]
    return ["specialty", "procedure", "procedure_code", *stated]


def survey(records: Records, moments: pl.DataFrame) -> pl.DataFrame:
    """How many of these operations' patients have each measurement, drug, word and category."""
    people = moments["person_id"]
    charted, found = Charted.of(records, moments), []
    for name in charted.signals:
        found.append(("before", name, people.filter(~np.isnan(charted.before(name))).n_unique(), None))
        traces = charted.during(name, charted.elapsed)
        counts = summaries(traces, charted.elapsed)["count"]
        if (measured := (counts > 0) & (moments["stage"] == CLOSURE).to_numpy()).any():
            interval = np.median(np.maximum(charted.elapsed[measured], 1) / counts[measured])
            found.append(("during", name, people.filter(measured).n_unique(), interval))
            found.append(("readings", name, int(counts.sum()), None))

    def counted(kind: str, rows: pl.DataFrame, name: pl.Expr) -> pl.DataFrame:
        named = rows.select(name=name, person=pl.lit(people).gather("row")).drop_nulls()
        return (
            named.group_by("name")
            .agg(patients=pl.n_unique("person").cast(pl.Int64))
            .with_columns(kind=pl.lit(kind))
        )

    numbered = moments.with_row_index("row")
    acute = pl.col("drug_class").is_in(knowledge("signals")["changeable_drugs"])
    before, doses = events.medicines(records, moments)
    parts = [
        pl.DataFrame(found, _SURVEY, orient="row"),
        counted("medicine", before, pl.col("drug_class")),
        counted("dose", doses, pl.col("drug_class")),
        counted(
            "ingredient",
            doses.filter(acute & pl.col("mg").is_not_null()),
            pl.col("ingredient") + "|" + pl.col("drug_class"),
        ),
        counted(
            "word", numbered.select("row", word=WORDS).explode("word", empty_as_null=True), pl.col("word")
        ),
        *(counted(f"column {name}", numbered, as_category(name)) for name in _text_columns(moments)),
        counted("all", numbered, pl.lit("patients")),
    ]
    return pl.concat(parts, how="diagonal")


def _chosen(counts: pl.DataFrame, kind: str, least: float) -> list[tuple[str, float]]:
    rows = counts.filter(pl.col("kind") == kind, pl.col("patients") >= least, pl.col("name") != "other")
    return rows.select("name", "interval").rows()[: _MOST.get(kind, _MOST_CATEGORIES)]


def _in_one_unit(counts: pl.DataFrame, kind: str, counted: str) -> pl.DataFrame:
    """Of a measure's two series, keeps the one as charted only if many values have no telling unit."""
    sizes = dict(counts.filter(kind=counted).select("name", "patients").rows())
    dropped = [
        measure if sizes.get(measure, 0) < 0.95 * size else name
        for name, size in sizes.items()
        if (measure := name.removesuffix(NO_UNIT)) != name
    ]
    return counts.filter(pl.col("kind") == kind, ~pl.col("name").is_in(dropped))


def _signals(chosen: list[tuple[str, float]], step: int) -> list[Signal]:
    order = knowledge("signals")
    rank = {name: at - 100 for at, name in enumerate(order["paired_first"])} | dict.fromkeys(
        order["paired_last"], 1
    )
    often = [
        name
        for name, interval in sorted(chosen, key=lambda each: rank.get(each[0], 0) >= 0)
        if interval <= 6 * step
    ]
    signals = [
        Signal.named(name, round(interval, 1), name in often[:_MOST_MONITORED]) for name, interval in chosen
    ]
    return _labelled_apart(
        sorted(signals, key=lambda signal: (not signal.monitored, rank.get(signal.name, 0)))
    )


def _labelled_apart(signals: list[Signal]) -> list[Signal]:
    labels = [signal.label for signal in signals]
    return [
        Signal(**asdict(signal) | {"label": signal.name.replace(":", "")})
        if labels.count(signal.label) > 1
        else signal
        for signal in signals
    ]


def make_plan(surveys: list[pl.DataFrame], window: timedelta, extras: dict[str, str]) -> Plan:
    patients = pl.col("patients")
    counts = (
        pl.concat(surveys, how="diagonal")
        .group_by("kind", "name")
        .agg(patients.sum(), interval=(pl.col("interval") * patients).sum() / patients.sum())
        .sort("patients", "name", descending=[True, False])
    )
    step, least = grid_step(window), max(FEWEST_PATIENTS, counts.filter(kind="all")["patients"].sum() / 200)
    columns = {
        kind.removeprefix("column "): values
        for (kind,), values in counts.partition_by("kind", as_dict=True).items()
        if str(kind).startswith("column ")
    }
    extras = {EXTRA + name: when for name, when in extras.items() if EXTRA + name in columns}
    marks = {name: "," if numbers.marks_shown(columns[name]["name"]) == {","} else "." for name in extras}
    marks = {name: mark for name, mark in marks.items() if _mostly_numbers(columns[name], mark)}
    return Plan(
        window // timedelta(minutes=1),
        step,
        _signals(_chosen(_in_one_unit(counts, "during", "readings"), "during", least), step),
        _labelled_apart(
            [
                Signal.named(name)
                for name, _ in _chosen(_in_one_unit(counts, "before", "before"), "before", least)
            ]
        ),
        {
            kind: [name for name, _ in _chosen(counts, kind, least)]
            for kind in ("medicine", "dose", "ingredient", "word")
        },
        {
            name: [value for value, _ in _chosen(counts, f"column {name}", FEWEST_PATIENTS)]
            for name in sorted(columns)
            if name not in marks
        },
        extras,
        marks,
    )


def _mostly_numbers(values: pl.DataFrame, mark: str) -> bool:
    read = as_numbers(values["name"], mark).is_not_null()
    return values["patients"].filter(read).sum() >= 0.9 * values["patients"].sum()
