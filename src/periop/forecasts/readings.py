"""Measurements as clean signals: one name and unit each, artefacts masked, arterial and cuff merged."""

from dataclasses import dataclass
from datetime import timedelta

import numpy as np
import polars as pl

from periop import terms
from periop.forecasts.knowledge import knowledge
from periop.forecasts.moments import INDUCTION
from periop.records import Records
from periop.signals.batches import Floats, Integers
from periop.signals.traces import MINUTE, NEVER, Readings, Traces
from periop.timeline import known_time, latest

LOOKBACK = timedelta(days=30)
"""A result older than this at the incision is not a preoperative result."""
NO_UNIT = " [no unit]"

_TICK = timedelta(microseconds=1)
_PRESSURES = ("sbp", "dbp", "map")
_DEVICES = {"": 0, "_arterial": 1, "_cuff": 2}
_MERGED = {name + suffix: (name, source) for name in _PRESSURES for suffix, source in _DEVICES.items()}
_SAME_READING = ["patient", "source", "time"]


def _names(rows: pl.DataFrame) -> pl.DataFrame:
    """The signal for each measure and unit. A name that periop does not know keeps its units apart."""

    def named(measure: str, known: bool, unit: str | None) -> tuple[str, int, str | None]:
        written = "".join((unit or "").lower().split())
        if not known:
            return f"{measure} [{written}]" if written else measure, 0, None
        entry = terms.MEASURES[measure]
        in_doubt = not written and len({entry.factors[each] for each in entry.usual_units}) > 1
        return *_MERGED.get(measure, (measure, 0)), measure + NO_UNIT if in_doubt else None

    distinct = rows.select("measure", "known", "unit").unique()
    schema = {"signal": pl.String, "source": pl.Int8, "as_charted": pl.String}
    names = pl.DataFrame([named(*row) for row in distinct.iter_rows()], pl.Schema(schema), orient="row")
    return distinct.hstack(names)


def _with_pressure_rules(rows: pl.DataFrame, signals: list[str]) -> pl.DataFrame:
    """Masks a damped or flushed line, and works out a mean pressure wherever none was measured.

    Each rule applies only from when the readings behind it were known.
    """
    sbp, dbp, mean = (signals.index(name) for name in _PRESSURES)
    signal = pl.col("signal")
    pairs = rows.filter(signal == sbp).join(rows.filter(signal == dbp), on=_SAME_READING, suffix="_low")
    narrow = pl.col("charted") - pl.col("charted_low") < knowledge("signals")["least_pulse_pressure"]
    pairs = pairs.with_columns(known=pl.max_horizontal("known", "known_low"), narrow=narrow)
    false = pairs.filter("narrow").group_by(_SAME_READING).agg(_false=pl.min("known"))
    measured = rows.filter(signal == mean).group_by(_SAME_READING).agg(_replaced=pl.min("known"))
    derived = (
        pairs.filter(~pl.col("narrow"), pl.col("until") == NEVER, pl.col("until_low") == NEVER)
        .join(measured, on=_SAME_READING, how="left")
        .with_columns(
            signal=pl.lit(mean, pl.Int64),
            value=(pl.col("value") + 2 * pl.col("value_low")) / 3,
            until=pl.col("_replaced").fill_null(NEVER),
            artefact=False,
        )
        .filter(pl.col("until") > pl.col("known"))
    )
    is_pressure = signal.is_in([sbp, dbp, mean])
    pressures = rows.filter(is_pressure).join(false, on=_SAME_READING, how="left")
    pressures = pressures.with_columns(until=pl.min_horizontal("until", "_false"))
    return pl.concat([rows.filter(~is_pressure), pressures[rows.columns], derived[rows.columns]])


def _cleaned(records: Records, patients: pl.DataFrame) -> tuple[Readings, list[str]]:
    rows = (
        records["measurements"]
        .lazy()
        .join(patients.lazy(), on="patient_id")
        .select(
            *("patient", "name", "value", "unit", "since"),
            time=latest("time").dt.epoch("us"),
            known_time=known_time("measurements").dt.epoch("us"),
        )
        .filter(pl.col("time") >= pl.col("since"))
        .collect()
    )
    rows = terms.read_measurements(rows, records.context.taught)
    names = _names(rows)
    signals = sorted({*names["signal"], *names["as_charted"].drop_nulls(), *_PRESSURES})
    names = names.with_columns(
        pl.col("signal", "as_charted").cast(pl.Enum(signals)).to_physical().cast(pl.Int64)
    )
    rows = rows.join(names, on=["measure", "known", "unit"], nulls_equal=True)

    def as_readings(part: pl.DataFrame, signal: str, value: str, plausible: pl.Expr) -> pl.DataFrame:
        return part.select(
            *_SAME_READING,
            signal=signal,
            known="known_time",
            until=pl.when(plausible).then(NEVER).otherwise(-NEVER).cast(pl.Int64),
            value=pl.col(value).fill_null(np.nan),
            charted=value,
            artefact=True,
        )

    # Where the size of a value does not always tell its unit, a site's series is also kept as charted.
    doubtful = rows.filter(pl.col("as_charted").is_not_null())
    readings = pl.concat(
        [
            as_readings(rows, "signal", "canonical_value", pl.col("plausible")),
            as_readings(doubtful, "as_charted", "value", pl.lit(True)),
        ]
    )
    readings = (
        _with_pressure_rules(readings, signals)
        .select(
            pl.exclude("patient", "signal", "charted"),
            series=pl.col("patient") * len(signals) + pl.col("signal"),
        )
        .sort("series", "time", "value")
    )
    return Readings(**{column.name: column.to_numpy(writable=True) for column in readings}), signals


@dataclass(frozen=True)
class Charted:
    """The measurements of the patients of some moments. Each method answers for every moment."""

    readings: Readings
    signals: list[str]
    patient: Integers
    incision: Integers
    end: Integers
    moment: Integers

    @classmethod
    def of(cls, records: Records, moments: pl.DataFrame) -> "Charted":
        since = (pl.min("incision_time") - LOOKBACK).dt.epoch("us")
        patients = moments.group_by("patient_id").agg(since=since)
        patients = patients.with_columns(patient=pl.int_range(pl.len()))
        columns = moments.join(patients, on="patient_id", maintain_order="left").select(
            "patient", pl.col("incision_time", "end", "moment").dt.epoch("us")
        )
        return cls(*_cleaned(records, patients), *(column.to_numpy() for column in columns))

    @property
    def elapsed(self) -> Floats:
        """Minutes from the incision to the end of the moment's events."""
        return (self.end - self.incision) / MINUTE

    def _series(self, signal: str) -> Integers:
        if signal not in self.signals:
            return np.full(len(self.patient), -1)
        return self.patient * len(self.signals) + self.signals.index(signal)

    def during(self, signal: str, minutes: Floats | float) -> Traces:
        """The readings of the last `minutes`."""
        start = self.end - np.round(np.multiply(minutes, MINUTE)).astype(np.int64)
        traces = self.readings.traces(self._series(signal), start, self.end, self.moment)
        if jump := knowledge("signals")["spikes"].get(signal):
            traces.drop_spikes(jump)
        return traces

    def before(self, signal: str) -> Floats:
        """The last preoperative value. For a vital sign, that is before the anaesthetic."""
        vital = signal in terms.MEASURES and terms.MEASURES[signal].kind == "vital"
        start = self.incision - LOOKBACK // _TICK
        end = self.incision - vital * (INDUCTION // _TICK) - 1
        return self.readings.traces(self._series(signal), start, end, self.moment, most=1).last()[0]
