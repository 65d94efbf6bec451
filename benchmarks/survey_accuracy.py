"""The rule audit on the regimens in Table 4 of the study of prophylaxis audit."""

from pathlib import Path
from tempfile import TemporaryDirectory

import polars as pl

from benchmarks.harness import HERE, Row
from periop.prophylaxis import audit_survey


def measure():
    table = pl.read_csv(HERE.parent / "tests/prophylaxis/table_4.txt", separator="|", infer_schema=False)
    table = table.rename(str.strip).with_columns(pl.all().str.strip_chars())
    patients = (
        table.with_columns(indication=pl.col("lengths").str.split(" "))
        .explode("indication", empty_as_null=False)
        .with_columns(patient_id=pl.int_range(pl.len()).cast(pl.String))
    )
    rows = patients.with_columns(antimicrobial=pl.col("drugs").str.split(" + ")).drop(
        "class", "drugs", "lengths"
    )
    with TemporaryDirectory() as folder:
        rows.explode("antimicrobial", empty_as_null=False).write_csv(Path(folder) / "survey.csv")
        found = audit_survey(Path(folder) / "survey.csv").select("patient_id", ours="class")
    same = len(patients.join(found, on="patient_id").filter(pl.col("ours") == pl.col("class")))
    return [
        Row(
            "accuracy",
            "Prophylaxis classes of the study's Table 4",
            f"{same} of {len(patients)} regimens and lengths",
            "The study's specialists",
            f"{same / len(patients):.0%}",
            "every regimen that its facts decide",
            same == len(patients),
            "Where the class depends on wound class, allergy or procedure, which the table does not print, "
            "a fitting one is supplied. The rules were written with the table in view.",
        )
    ]
