"""The main job: all three results from one pass over the shards."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass
from functools import partial

import polars as pl

from periop import outcomes
from periop.records import Context, Records
from periop.reports.overview import Findings
from periop.workspace.auditing import Auditing
from periop.workspace.screening import Screening
from periop.workspace.unknown import commonest_first, unknown_terms


def _each_job(jobs: Sequence[Callable[[Records], pl.DataFrame]], records: Records) -> list[pl.DataFrame]:
    return [job(records) for job in jobs]


class Running(Auditing, Screening):
    def results(self) -> Findings:
        """The audit, the queue and the outcomes, all from one snapshot of the records."""
        screen = self.screen_job()
        jobs = [self.audit_job(), screen, outcomes.outcomes, unknown_terms]
        with self.snapshot() as snapshot:
            parts = self.each_shard(partial(_each_job, jobs), "Assessing operations", snapshot)
            audited, screened, derived, unknown = (list(each) for each in zip(*parts, strict=True))
            imports = [batch.summary for batch in snapshot.batches if batch.kind == "import"]
            return Findings(
                audit=self.finish_audit(audited),
                queue=self.finish_screen(screened, screen),
                outcomes=outcomes.finish(derived),
                unknown_terms=commonest_first(unknown),
                problems=snapshot.problems(),
                latest_import=imports[-1] if imports else {},
                context=snapshot.context,
            )
