"""Damaged versions of good input give a result or a clear refusal, and never another error."""

from contextlib import suppress
from importlib.resources import files

import numpy as np
import polars as pl
from hypothesis import HealthCheck, given, settings
from hypothesis import strategies as st

import periop
from periop import InputError, terms
from periop.prophylaxis import Shelf
from periop.sources.mapping import parse_mapping

PIECES = [
    b"",
    b"[",
    b"]",
    b"{",
    b'"',
    b"'",
    b"=",
    b"\n",
    b"\r",
    b",",
    b";",
    b"\0",
    b"\xff",
    b"-1",
    b"1e999",
    b"nan",
    b".",
    b"\\",
]
fuzzed = settings(max_examples=40, suppress_health_check=[HealthCheck.function_scoped_fixture])


@st.composite
def damaged(draw, content):
    for _ in range(draw(st.integers(1, 3))):
        place = draw(st.integers(0, len(content)))
        content = content[:place] + draw(st.sampled_from(PIECES)) + content[place + draw(st.integers(0, 6)) :]
    return content


def shipped(package, name):
    lines = files(package).joinpath(name).read_bytes().splitlines(keepends=True)
    return b"".join(line for line in lines if not line.startswith(b"#"))


@fuzzed
@given(damaged(shipped("periop.sources", "mappings/vitaldb.toml")))
def test_mappings(content):
    with suppress(InputError):
        assert set(parse_mapping(content, "ours.toml").tables) <= set(periop.records.TABLES)


@fuzzed
@given(st.data())
def test_guidelines(tmp_path, data):
    shelf = Shelf(tmp_path)
    with suppress(InputError):
        assert shelf.check(data.draw(damaged(shelf.text("ashp-2013").encode())), "ours.toml").name


@settings(max_examples=100)
@given(damaged(b"cefazolin 2 g/50 mL IVPB (Ancef) 1,500 mg 30 mg/kg"), damaged(b"mg/kg"))
def test_doses(drug, unit):
    row = {
        "drug": [drug.decode("latin-1")],
        "unit": [unit.decode("latin-1")],
        "dose": pl.Series([None], dtype=pl.Float64),
    }
    doses = terms.read_antibacterials(pl.DataFrame(row), {})["dose_mg"].drop_nulls()
    assert (np.isfinite(doses.to_numpy()) & (doses.to_numpy() >= 0)).all()


FILE = b"""surgery_id,patient_id,incision_time,closure_time,weight_kg,asa,emergency
a,007,2026-03-25 08:00,25/03/2026 9:30 AM,"81,5",II,yes
b,008,2026-03-26T08:00:00+01:00,,70 kg,3E,
"""


@fuzzed
@given(damaged(FILE))
def test_files(tmp_path, content):
    (tmp_path / "surgeries.csv").write_bytes(content)
    workspace = periop.Workspace(tmp_path / "w")
    workspace.store.engine.connect().close()
    with suppress(InputError):
        tally = workspace.load(tmp_path / "surgeries.csv", timezone="UTC", dry_run=True).tallies[0]
        assert tally.read == tally.kept + tally.set_aside + tally.duplicates
