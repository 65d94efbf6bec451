import pytest
from tiny import by_surgery, rows_of

# A bystander, whose records make every table span the whole of every period.
_SPAN = {
    "cultures": "time | specimen | organism\nd-9 | urine | no growth\nd120 | urine | no growth",
    "codes": "time | code\nd-9 | I10\nd120 | I10",
    "medications": "time | drug\nd-9 | paracetamol\nd120 | paracetamol",
}


@pytest.fixture
def hospital(workspace):
    """A workspace whose tables reach day 120, in which every patient was seen, well, on day 2."""

    def load(surgeries, seen=True, **tables):
        operated = rows_of(surgeries)
        for row in operated:
            row.setdefault("incision_time", "08:00")
            row.setdefault("closure_time", row["incision_time"].replace("08:", "10:"))
        tables = {name: rows_of(text) for name, text in tables.items()}
        for name, text in _SPAN.items():
            tables[name] = tables.get(name, []) + [row | {"patient_id": "bystander"} for row in rows_of(text)]
        if seen:
            well = {"time": "d2 09:00", "name": "temperature", "value": "36.8", "unit": "C"}
            patients = {row.get("patient_id", row["surgery_id"]) for row in operated}
            tables["measurements"] = tables.get("measurements", []) + [
                well | {"patient_id": p} for p in sorted(patients)
            ]
        ws = workspace(surgeries=operated, **tables)
        ws.configure_screen(sample=0)
        return ws

    return load


@pytest.fixture
def screen(hospital):
    return lambda **tables: by_surgery(hospital(**tables).screen())
