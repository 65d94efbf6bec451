"""The infection queue, and the infections that reviews and labels confirm."""

from collections.abc import Sequence
from datetime import datetime
from zoneinfo import ZoneInfo

import polars as pl

from periop.infections import decisions
from periop.infections.labels import last_labelled
from periop.infections.queue import Screen, ordered
from periop.store.batch import BATCH_OF_ROW
from periop.store.snapshot import WHOLE
from periop.workspace.reviewing import Reviewing


class ScreenQueue(Reviewing):
    def screen(self, definition: str | None = None) -> pl.DataFrame:
        """The review queue: one row per operation, most suspect first."""
        job = self.screen_job(definition)
        return self.finish_screen(self.each_shard(job, "Screening for infection"), job)

    def finish_screen(self, parts: Sequence[pl.DataFrame], job: Screen) -> pl.DataFrame:
        """The queue, from what `screen_job` gave for each shard."""
        return self._decided(ordered(parts), job.definition.name).select(decisions.QUEUE)

    def scored_queue(self, definition: str | None = None) -> pl.DataFrame:
        """The slow part of `screen`, which holds until `screen_version` changes."""
        scored = ordered(self.each_shard(self.screen_job(definition), "Screening for infection"))
        return scored.with_columns(self.keys.column(scored["surgery_id"]))

    def with_decisions(self, scored: pl.DataFrame) -> pl.DataFrame:
        """The quick part: a `scored_queue` with today's reviews, ranked. It keeps each operation's `key`."""
        return self._decided(scored, scored["definition"][0]).select(*decisions.QUEUE, "key")

    def _decided(self, scored: pl.DataFrame, definition: str) -> pl.DataFrame:
        reviews, assignments = decisions.standing(self._history(), definition), self.assignments()
        if "key" not in scored.columns:
            needed = len(reviews) or len(assignments)
            scored = scored.with_columns(
                key=self.keys.column(scored["surgery_id"]) if needed else pl.lit(None, pl.String)
            )
        return decisions.decided(scored, reviews, assignments, self._label_dates())

    def _label_dates(self) -> pl.DataFrame:
        with self.snapshot() as snapshot:
            zone = ZoneInfo(snapshot.zone)
            dates = {
                b.id: datetime.fromisoformat(b.created).astimezone(zone).date() for b in snapshot.batches
            }
            labels = snapshot.stored("labels", WHOLE)
        imported = BATCH_OF_ROW.replace_strict(dates, default=None, return_dtype=pl.Date)
        return last_labelled(labels.with_columns(labelled_on=imported))

    def _standing(self, queue: pl.DataFrame) -> pl.DataFrame:
        return decisions.standing(self.reviews(), queue["definition"][0])

    def decisions(self, definition: str | None = None, *, queue: pl.DataFrame | None = None) -> pl.DataFrame:
        """Each decided operation under one definition: its standing review, or else its imported label."""
        queue = self.screen(definition) if queue is None else queue
        return decisions.decisions(queue, self._standing(queue), self.definition(queue["definition"][0]))

    def infections(self, definition: str | None = None, *, queue: pl.DataFrame | None = None) -> pl.DataFrame:
        """The confirmed infections under one definition: at most one for each visit to theatre and site."""
        return decisions.confirmed(self.decisions(definition, queue=queue))
