import polars as pl
import pytest

from periop import terms


def infected(code, system=None, taught=None):
    rows = terms.read_codes(pl.DataFrame({"code": [code], "system": [system]}), taught)
    return rows.select(terms.in_code_list("wound_infection")).item()


def test_wound_infection_codes_however_written():
    for code in (
        "t81.4",
        "T814",
        "T81.41XA",
        "998.59",
        "99859",
        " T81.4 - Infection following a procedure",
        "O86.01",
    ):
        assert infected(code), code
    assert infected("433202001", "http://snomed.info/sct")
    assert infected("T81.4", "http://hl7.org/fhir/sid/icd-10-cm")
    for code, system in (
        ("T81.3", None),
        ("998.59", "local"),
        ("99.85", None),
        ("9985", "icd9proc"),
        ("4332020011", "snomed"),
    ):
        assert not infected(code, system), code


@pytest.mark.parametrize(
    ("code", "stated", "system"),
    [
        ("V12", None, "ambiguous"),
        ("E88", None, "ambiguous"),
        ("V12", "ICD-9-CM", "icd9"),
        ("E88", "10", "icd10"),
        ("E878.8", None, "icd9"),
        ("E11.9", None, "icd10"),
        ("E119", None, "icd10"),
        ("038.9", None, "icd9"),
        ("45.73", None, "icd9proc"),
        ("45.73", "icd9", "icd9proc"),
        ("0DTN0ZZ", None, "icd10pcs"),
        ("0DTN0ZZ", "icd10", "icd10pcs"),
        ("B548ZZA", None, "icd10pcs"),
        ("H401110", None, "icd10"),
    ],
)
def test_the_system_is_inferred_only_where_the_shape_settles_it(code, stated, system):
    assert terms.code_system(code, stated) == system


def test_a_code_keeps_its_leading_zero():
    assert terms.normal_code("038.9") == "0389"


@pytest.mark.parametrize(
    ("cell", "codes"),
    [
        ("I10; T81.41XA", ["I10", "T8141XA"]),
        ("401.9,998.59", ["4019", "99859"]),
        ("T81.41XA E11.9 I10", ["T8141XA", "E119", "I10"]),
        ("I10 - Hypertension | T81.4 - Infection", ["I10", "T814"]),
        ("998,59", ["99859"]),
        ("I10/T81.4", ["I10", "T814"]),
        ("E11.9 Type 2 diabetes", ["E119"]),
    ],
)
def test_a_cell_may_list_several_codes(cell, codes):
    assert terms.read_codes(pl.DataFrame({"code": [cell]}))["normal_code"].to_list() == codes
