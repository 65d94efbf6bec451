import polars as pl

import periop


def test_mimic_wound_infection_codes_flag_the_operations_whose_period_they_meet(public_data, tmp_path):
    ws = periop.Workspace(tmp_path / "workspace")
    ws.load(public_data("mimic-iv-demo"), mapping="mimic-iv")
    queue = ws.screen()
    coded = queue.filter(pl.col("signs").str.contains(r"\binfection_code"))
    # Read from the raw files. The sixth patient, 10021487, was coded 101 days after a colectomy.
    assert set(coded["patient_id"]) == {"10003400", "10005866", "10014729", "10018081", "10040025"}
    assert set(coded["review"]) == {"flagged"}
    assert not queue["evidence"].str.contains(r"\d\d:\d\d").any()
