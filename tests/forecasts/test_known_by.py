"""A later record never changes an earlier prediction, whichever table it is in."""

from dataclasses import replace
from datetime import timedelta

import polars as pl
from hypothesis import given, settings
from hypothesis import strategies as st
from polars.testing import assert_frame_equal

from periop.forecasts import moments, score
from periop.forecasts.features import table_of
from periop.records import TABLES, Records

CONTENT = {
    "surgeries": [{"surgery_id": "again", "procedure": "laparotomy", "asa": 5}],
    "patients": [{}],
    "stays": [{"kind": "icu"}, {"kind": "inpatient"}],
    "medications": [
        {"drug": drug, "dose": 900.0, "unit": unit, "status": "given", "copy": 0}
        for drug, unit in (("ephedrine", "mg"), ("saline", "mL"), ("ramipril", "mg"))
    ],
    "allergies": [{"substance": "penicillin"}],
    "measurements": [
        {"name": "arterial mean pressure", "value": 30.0},
        {"name": "arterial mean pressure", "value": 0.0},
        {"name": "cuff mean pressure", "value": 140.0},
        {"name": "arterial systolic pressure", "value": 81.0},
        {"name": "arterial diastolic pressure", "value": 80.0},
        {"name": "heart rate", "value": 190.0},
        {"name": "creatinine", "value": 9.0, "unit": "mg/dL"},
    ],
    "cultures": [{"organism": "MRSA"}],
    "codes": [{"code": "A41.9"}, {"code": "C78.0"}],
    "orders": [{"name": "CT abdomen"}],
    "notes": [{"text": "Cardiac arrest."}],
    "therapies": [{"kind": "ventilation"}, {"kind": "dialysis"}],
    "labels": [{"surgery_id": "s0-000", "outcome": "aki", "value": 1}],
}


def later_rows(table, moment, way, delay, age):
    """Rows that happen after the moment, or that happened `age` before it and become known only later."""
    declared, after = TABLES[table], moment + delay
    times = {name: after for name in declared.times if name in (declared.time, "death_time")}
    precisions = {}
    if declared.time and way in (*declared.known[1:], "received_time"):
        times |= {declared.time: moment - age, way: after}
    elif declared.time and way == "date alone":
        times[declared.time] = moment.replace(hour=0, minute=0)
        precisions = {f"{declared.time}_precision": "day"}
    precisions = {f"{name}_precision": "exact" for name in times if name != "received_time"} | precisions
    return [{"patient_id": "p0-0", **times, **precisions, **row} for row in CONTENT[table]]


def test_every_table_has_later_rows_to_try():
    assert set(CONTENT) == set(TABLES)


@settings(max_examples=15)
@given(
    minute=st.sampled_from([0, 15, 31, 69]),
    way=st.sampled_from(["time", "reported_time", "end_time", "received_time", "date alone"]),
    delay=st.sampled_from([timedelta(microseconds=1), timedelta(minutes=1), timedelta(days=2)]),
    age=st.sampled_from([timedelta(0), timedelta(minutes=4), timedelta(hours=5), timedelta(days=9)]),
)
def test_a_later_record_never_changes_an_earlier_prediction(
    forecast, theatre_records, minute, way, delay, age
):
    shard = theatre_records
    moment = shard["surgeries"].filter(surgery_id="s0-000")["incision_time"][0] + timedelta(minutes=minute)
    asked = pl.DataFrame({"surgery_id": ["s0-000"], "time": [moment]})

    def as_it_was(table):
        """What a live system held at the moment, cut without the product's own filter."""
        rows = shard[table]
        if table not in TABLES or not (time := TABLES[table].time):
            return rows.clear()
        end = TABLES[table].end
        hidden = [end, f"{end}_precision", *(["blood_loss_ml"] * (table == "surgeries"))] if end else []
        rows = rows.filter(pl.col("patient_id") == "p0-0", pl.col(time) <= moment)
        return rows.with_columns(pl.when(pl.col(end) <= moment).then(name).alias(name) for name in hidden)

    def with_more(table):
        rows = shard[table]
        if table not in TABLES:
            return rows
        return pl.concat([rows, pl.from_dicts(later_rows(table, moment, way, delay, age), rows.schema)])

    live, later = Records(as_it_was, replace(shard.context, as_of=moment)), Records(with_more, shard.context)
    assert_frame_equal(
        *(table_of(forecast.plan, each, moments.as_known(each, asked)).features for each in (live, later)),
        check_exact=True,
    )
    if delay < timedelta(minutes=1):
        assert_frame_equal(score(forecast, live, asked), score(forecast, later, asked), check_exact=True)
