"""What the tower shows of each room at this moment. Poor data is named, and never shown as a risk."""

import re
from dataclasses import dataclass
from datetime import datetime, timedelta
from zoneinfo import ZoneInfo

import numpy as np
import polars as pl

from periop.feeds.service import AUDITED_WITHIN, Service
from periop.feeds.tower import Operation, Theatre
from periop.forecasts.knowledge import knowledge
from periop.forecasts.measures import CURRENT, STALE, TOO_LITTLE
from periop.forecasts.moments import INDUCTION, as_known
from periop.forecasts.plan import Signal
from periop.forecasts.readings import Charted
from periop.signals.spans import time_under
from periop.store.tower import MINUTE, alerts, forecasts, frame

NOT_SCORED, MISTIMED = "not scored", "mistimed"
_VITALS = {"map": "MAP", "heart_rate": "HR", "spo2": "SpO₂", "etco2": "EtCO₂", "temperature": "Temp"}
_MINUTE = timedelta(minutes=1)
_SCORED_WITHIN, _TREND, _HISTORY = 3 * _MINUTE, 15 * _MINUTE, 60 * _MINUTE
_FRESH_MINUTES = 6
"""A cuff cycles every five minutes at the slowest. An older reading is stale."""
_STEADY = 1.2
"""A risk is rising or falling once it has changed by more than this factor."""


@dataclass(frozen=True)
class Vital:
    name: str
    unit: str
    value: float | None
    """None once the reading is too old to stand for the present."""
    age_minutes: float | None
    low: bool


@dataclass(frozen=True)
class Risk:
    model: int
    outcome: str
    threshold: float
    data: str
    risk: float | None
    """None unless `data` is current."""
    high: bool | None
    trend: str | None
    history: list[tuple[float, float | None]]
    """Minutes ago, and the risk then."""
    changeable_reasons: list[str]
    fixed_reasons: list[str]


@dataclass(frozen=True)
class Alert:
    id: int
    kind: str
    reason: str
    raised: datetime
    acknowledged_by: str | None
    note: str | None


@dataclass(frozen=True)
class Tile:
    key: str
    room: str
    surgery_id: str
    procedure: str | None
    minutes: int
    data: str
    data_age_minutes: float | None
    vitals: list[Vital]
    hypotension_minutes: float | None
    prophylaxis: str
    prophylaxis_reason: str
    risks: list[Risk]
    alerts: list[Alert]


@dataclass(frozen=True)
class Board:
    time: datetime
    shown: bool
    models: int
    simulated_models: bool
    last_message_minutes: float | None
    faults: list[str]
    rooms: list[Tile]


def _number(value: float) -> float | None:
    return None if np.isnan(value) else round(float(value), 1)


def _mistimed(theatre: Theatre, now: datetime) -> set[str]:
    """Patients whose monitor's clock runs ahead. Its old readings would otherwise pass for the present."""
    time, slack = pl.col("time"), _FRESH_MINUTES * _MINUTE
    about_now = time.dt.epoch("s").is_between((now - slack).timestamp(), (now + slack).timestamp())
    rows = theatre.records["measurements"].filter(about_now, time > pl.col("received_time") + slack)
    return set(rows["patient_id"].unique())


def _readings(theatre: Theatre, operations: list[Operation], now: datetime) -> list[dict[str, object]]:
    charted = Charted.of(
        theatre.records,
        as_known(
            theatre.records,
            pl.DataFrame({"surgery_id": [each.surgery_id for each in operations], "time": now}),
        ),
    )
    traces = {name: charted.during(name, charted.elapsed + INDUCTION / _MINUTE) for name in _VITALS}
    last, signals = (
        {name: trace.last() for name, trace in traces.items()},
        {n: Signal.named(n) for n in _VITALS},
    )
    limit, essential = knowledge("signals")["hypotension"][0], knowledge("signals")["essential"]
    under = time_under(traces["map"], charted.elapsed, limit)["minutes"]
    mistimed, found = _mistimed(theatre, now), list[dict[str, object]]()
    for at, operation in enumerate(operations):
        vitals = {}
        for name, label in _VITALS.items():
            value, age = (column[at] for column in last[name])
            fresh = bool(age <= _FRESH_MINUTES) and operation.patient_id not in mistimed
            vitals[name] = Vital(
                label,
                signals[name].unit,
                _number(value) if fresh else None,
                _number(age),
                fresh and name == "map" and bool(value < limit),
            )
        needed = [vitals[name] for name in essential]
        ages = [vital.age_minutes for vital in needed if vital.age_minutes is not None]
        data = (
            CURRENT
            if all(vital.value is not None for vital in needed)
            else STALE
            if len(ages) == len(needed)
            else TOO_LITTLE
        )
        found.append(
            {
                "vitals": list(vitals.values()),
                "data": MISTIMED if operation.patient_id in mistimed else data,
                "data_age_minutes": max(ages, default=None),
                "hypotension_minutes": _number(under[at]),
            }
        )
    return found


def _risk(theatre: Theatre, number: int, rows: list[dict], data: str, now: datetime) -> Risk:
    forecast = theatre.models[number]
    if data == CURRENT:
        data = rows[-1]["data"] if rows and now - rows[-1]["time"] <= _SCORED_WITHIN else NOT_SCORED
    if data != CURRENT:
        return Risk(number, forecast.outcome, forecast.threshold, data, None, None, None, [], [], [])
    newest = rows[-1]
    then = [
        row["risk"] for row in rows if row["data"] == CURRENT and _TREND <= now - row["time"] <= 2 * _TREND
    ]
    change = newest["risk"] / max(then[-1], 1e-12) if then else None
    rows = [*(row for row in rows[:-1] if row["occasion"] == MINUTE), newest]
    return Risk(
        *(number, forecast.outcome, forecast.threshold, data, newest["risk"], newest["alert"]),
        trend=None
        if change is None
        else "rising"
        if change > _STEADY
        else "falling"
        if change < 1 / _STEADY
        else "steady",
        history=[
            ((now - row["time"]) / _MINUTE, row["risk"] if row["data"] == CURRENT else None) for row in rows
        ],
        changeable_reasons=[each for each in (newest["changeable_reasons"] or "").split("; ") if each],
        fixed_reasons=[each for each in (newest["fixed_reasons"] or "").split("; ") if each],
    )


def _grouped(rows: pl.DataFrame, *by: str) -> dict[tuple, list[dict]]:
    return {key: part.to_dicts() for key, part in rows.partition_by(*by, as_dict=True).items()}


def _tiles(service: Service, theatre: Theatre, shown: bool, now: datetime) -> list[Tile]:
    if not (operations := [each for each in theatre.operations if each.leads]):
        return []
    names, zone = [each.surgery_id for each in operations], theatre.records.context.zone
    lately = forecasts.select().where(
        forecasts.c.surgery_id.in_(names if shown else []),
        forecasts.c.model.in_(theatre.models),
        forecasts.c.time > now - _HISTORY,
    )
    standing = alerts.select().where(alerts.c.surgery_id.in_(names), alerts.c.ended.is_(None), alerts.c.shown)
    with service.workspace.store.reading() as connection:
        scored = _grouped(frame(connection, lately.order_by("time"), "UTC"), "surgery_id", "model")
        raised = _grouped(frame(connection, standing.order_by("id"), zone), "surgery_id")
    tiles = []
    for each, readings in zip(operations, _readings(theatre, operations, now), strict=True):
        doses = (
            theatre.prophylaxis.get(each.surgery_id) if now - theatre.audited <= 2 * AUDITED_WITHIN else None
        )
        risks = [
            _risk(theatre, n, scored.get((each.surgery_id, n), []), str(readings["data"]), now)
            for n in theatre.models
            if shown
        ]
        theirs = [
            row
            for row in raised.get((each.surgery_id,), [])
            if row["model"] in (None, *(risk.model for risk in risks))
        ]
        tiles.append(
            Tile(
                *(
                    service.tower.keys(each.surgery_id),
                    each.room or "No room",
                    each.surgery_id,
                    each.procedure,
                ),
                minutes=(now - each.incision) // _MINUTE,
                prophylaxis=doses["state"] if doses else "not checked yet",
                prophylaxis_reason=(doses and doses["reason"]) or "",
                risks=risks,
                alerts=[Alert(*(row[name] for name in Alert.__annotations__)) for row in theirs],
                **readings,  # type: ignore[arg-type]
            )
        )
    return sorted(tiles, key=lambda tile: re.sub(r"\d+", lambda digits: digits[0].zfill(9), tile.room))


def board(service: Service) -> Board:
    theatre, intake, shown = service.tower.theatre, service.intake, service.workspace.tower_shows_risks()
    now = service.clock.peek()
    faults = [f"{doing} is failing. The server's log says where." for doing in sorted(service.failing)]
    if intake.failing:
        faults.append("Messages cannot be stored, and are being refused. Is the disk full?")
    models = list(theatre.models.values()) if theatre else []
    return Board(
        time=now.astimezone(ZoneInfo(theatre.records.context.zone if theatre else "UTC")),
        shown=shown,
        models=len(models),
        simulated_models=any(model.simulated for model in models),
        last_message_minutes=round((now - intake.last) / _MINUTE, 1) if intake.last else None,
        faults=faults,
        rooms=_tiles(service, theatre, shown, now) if theatre else [],
    )
