"""Outcomes derived from the records."""

import polars as pl

from periop.outcomes import finish, outcomes
from periop.workspace.shards import Shards


class Deriving(Shards):
    def outcomes(self) -> pl.DataFrame:
        """Kidney injury, respiratory failure, death, intensive care and readmission, by operation."""
        return finish(self.each_shard(outcomes, "Deriving outcomes"))
