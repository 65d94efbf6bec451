import polars as pl
import pytest

from periop import terms


def read(name, value, unit=None, taught=None):
    rows = pl.DataFrame({"name": [name], "value": [float(value)], "unit": [unit]})
    return terms.read_measurements(rows, taught).select("measure", "canonical_value", "plausible").row(0)


@pytest.mark.parametrize(
    ("name", "value", "unit", "measure", "converted"),
    [
        ("Serum creatinine", 88.4, "µmol/L", "creatinine", 1),
        ("2160-0", 1.2, "MG/DL", "creatinine", 1.2),
        ("Creatinine (μmol/l)", 17.68, None, "creatinine", 0.2),
        ("Creatinine [Mass/volume] in Serum or Plasma", 1, "mg/dL", "creatinine", 1),
        ("creatinina", 176.8, None, "creatinine", 2),
        ("Temperature Fahrenheit", 98.6, None, "temperature", 37),
        ("8310-5", 104, "[degF]", "temperature", 40),
        ("Temp", 38, "°C", "temperature", 38),
        ("temp", 100.4, None, "temperature", 38),
        ("White Blood Cells", 12, "10*3/uL", "wbc", 12),
        ("Leucócitos", 12000, "/mm³", "wbc", 12),
        ("WBC", 12, "x10⁹/L", "wbc", 12),
        ("CRP", 12, "mg/dL", "crp", 120),
        ("Hgb", 120, "g/L", "haemoglobin", 12),
        ("FiO2", 40, None, "fio2", 0.4),
        ("150037^MDC_PRESS_BLD_ART_ABP_SYS^MDC", 120, "mm[Hg]", "sbp_arterial", 120),
        ("Non Invasive Blood Pressure mean", 70, "mmHg", "map_cuff", 70),
        ("Arterial Blood Pressure mean", 70, "mmHg", "map_arterial", 70),
        ("ART diastolic", 60, "mmHg", "dbp_arterial", 60),
        ("Tidal volume", 0.5, None, "tidal_volume", 500),
        ("Mean arterial pressure", 70, None, "map", 70),
        ("Urine output", 0.5, "L", "urine_output", 500),
        ("weight", 100, "[lb_av]", "weight", 45.359237),
    ],
)
def test_names_and_units(name, value, unit, measure, converted):
    assert read(name, value, unit) == (measure, pytest.approx(converted), True)


def test_a_unit_that_nothing_settles_is_not_guessed():
    assert read("creatinine", 15) == ("creatinine", None, False)
    assert read("CRP", 12) == ("crp", None, False)
    assert read("urine output", 40, "mL/h") == ("urine_output", None, False)
    assert read("CRP", 12, taught={"unit": {"CRP [no unit]": "mg/L"}}) == ("crp", 12, True)


def test_artefacts_are_implausible():
    assert not read("SpO2", 0, "%")[2]
    assert not read("ABP sys", 300, "mmHg")[2]
    assert not read("creatinine", 88, "mg/dL")[2]


def test_another_fluid_or_test_is_another_measurement_and_is_kept():
    for name in (
        "Creatinine, Urine",
        "Creatinine clearance",
        "Albumin/Creatinine, Urine",
        "Urine",
        "WBC in urine",
        "Blood, Urine",
        "Urine Volume, Total",
    ):
        assert terms.measure_name(name) is None, name
    assert read("Pain score", 7) == ("pain_score", 7, True)


def test_no_two_measures_share_a_name():
    for measure in terms.MEASURES.values():
        assert {terms.measure_name(name) for name in measure.names} == {measure.name}
