"""Survey mode, against Tables 2 to 4 of the study of prophylaxis audit."""
# ruff: noqa: E501

import csv
from pathlib import Path

import pytest
from tiny import rows_of

from periop import InputError
from periop.prophylaxis import audit_survey

# Each regimen of Table 4, with the facts that Table 2 needs to decide it.
TABLE_4 = Path(__file__).with_name("table_4.txt").read_text()


@pytest.fixture
def survey(tmp_path):
    def run(rows, **options):
        rows = rows_of(rows) if isinstance(rows, str) else rows
        with (tmp_path / "survey.csv").open("w", newline="") as file:
            writer = csv.DictWriter(file, list(dict.fromkeys(key for row in rows for key in row)))
            writer.writeheader()
            writer.writerows(rows)
        return audit_survey(tmp_path / "survey.csv", **options)

    return run


def test_each_regimen_of_table_4_gets_its_class_long_or_wide(survey):
    long, wide, expected = [], [], []
    for line in rows_of(TABLE_4):
        facts = {name: line[name] for name in ("wound_class", "beta_lactam_allergy", "category")}
        for length in line["lengths"].split():
            patient, drugs = {"patient_id": f"{len(wide):03}", **facts}, line["drugs"].split(" + ")
            long += [{**patient, "antimicrobial": drug, "indication": length} for drug in drugs]
            wide.append(patient | {f"Antimicrobial {n}": drug for n, drug in enumerate(drugs, 1)})
            wide[-1] |= {f"Indication {n + 1}": length for n in range(len(drugs))}
            expected.append((patient["patient_id"], line["class"]))
    assert survey(long).select("patient_id", "class").rows() == expected
    assert survey(wide).equals(survey(long))


def test_verdicts_and_what_a_missing_fact_could_change(survey):
    text = """
    patient_id | antimicrobial | indication  | route | wound_class | beta_lactam_allergy | is
    atc        | J01DB04       | sp 1        | P     |             |                     | A, met, met
    wound      | cefoxitin     | SP1         |       |             |                     | None, cannot assess, met
    allergy    | clindamycin   | SP3         |       | clean       | unknown             | None, cannot assess, not met
    both       | vancomycin    | SP1         |       |             |                     | None, cannot assess, met
    no allergy | clindamycin   | SP1         |       |             | no                  | C, not met, met
    allergic   | cefazolin     | SP1         |       | I           | yes                 | C, not met, met
    by mouth   | cefuroxime    | SP3         | O     | II          |                     | D, not met, not met
    mislabel   | J01DD04       | SP3         |       |             |                     | E, not met, not met
    antifungal | J02AC01       | SP1         |       |             |                     | E, not met, met
    treated    | cefazolin     | CI          |       |             |                     | E, not applicable, not applicable
    medical    | J01EE01       | MP          |       |             |                     | E, not applicable, not applicable
    dirty      | cefazolin     | SP3         |       | 4           |                     | E, not applicable, not applicable
    mixed      | cefazolin     | SP1         |       | 1           |                     | A, met, met
    mixed      | meropenem     | HI          |       |             |                     | A, met, met
    fragment   | cefo          | SP1         |       | 1           |                     | None, cannot assess, met
    no purpose | cefazolin     | UI          |       | 1           |                     | None, cannot assess, cannot assess
    no length  | cefazolin     | prophylaxis |       | 1           |                     | None, met, cannot assess
    perhaps    | cefazolin     | SP1         |       | 1           |                     | None, cannot assess, cannot assess
    perhaps    | meropenem     |             |       | 1           |                     | None, cannot assess, cannot assess
    nothing    |               |             |       |             |                     | None, not applicable, not applicable
    """
    result = {row["patient_id"]: row for row in survey(text).iter_rows(named=True)}
    found = {name: f"{row['class']}, {row['agent']}, {row['duration']}" for name, row in result.items()}
    assert found == {row["patient_id"]: row["is"] for row in rows_of(text)}
    said = {
        name: ("wound class" in row["reasons"], "allergy" in row["reasons"]) for name, row in result.items()
    }
    assert (said["wound"], said["allergy"], said["both"]) == ((True, False), (False, True), (True, True))


def test_another_guideline_can_judge_a_survey(survey):
    text = "patient_id | antimicrobial | indication | category\na | cefazolin | SP2 | HPRO\nb | cefazolin | SP1 | COLO"
    assert survey(text)["class"].to_list() == ["A", "A"]
    assert survey(text, guideline="cdc-2017")["class"].to_list() == ["B", "C"]


def test_two_hospitals_may_use_one_patient_id(survey):
    text = (
        "patient_id | hospital | antimicrobial | indication\n1 | X | cefazolin | SP1\n1 | Y | cefazolin | SP3"
    )
    assert survey(text).select("hospital", "class").rows() == [("X", "A"), ("Y", "B")]


@pytest.mark.parametrize(
    ("text", "message"),
    [
        ("patient_id | antimicrobial | indication\n | | ", "no rows"),
        ("patient_id | antimicrobial\na | cefazolin", "no column indication"),
        (
            "patient_id | antimicrobial_1 | indication_1 | antimicrobial_2\na | x | SP1 | y",
            "no column indication_2",
        ),
        ("patient_id | antimicrobial | indication\n | cefazolin | SP1", 'row 2, column "patient_id"'),
        ("patient_id | antimicrobial | indication\n1.23457E+17 | cefazolin | SP1", "rounded"),
        (
            "patient_id | antimicrobial | indication | wound_class\na | x | SP1 | 7",
            'row 2, column "wound_class"',
        ),
        (
            "patient_id | antimicrobial | indication | wound_class\na | x | SP1 | 1\na | y | SP1 | 2",
            "row 3.*differs",
        ),
    ],
)
def test_a_faulty_survey_is_refused_with_its_row_and_column(survey, text, message):
    with pytest.raises(InputError, match=message):
        survey(text)
