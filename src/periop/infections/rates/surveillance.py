"""The counted operations under one definition, and every table that is drawn from them."""

import re
from collections.abc import Sequence
from dataclasses import dataclass, replace

import polars as pl
from polars import col

from periop import terms
from periop.errors import InputError
from periop.infections.definitions import Definition
from periop.infections.rates import association, lists, tables
from periop.infections.rates.denominator import Counted, counting
from periop.infections.rates.ledger import ledger
from periop.infections.rates.risk import RiskModel, own_model, with_risks
from periop.stats.control_charts import cusum

CUSUM_ODDS, CUSUM_LIMIT = 2.0, 4.5
_WATCHED = ("hospital", "procedure", "surgeon")


def month_named(text: str) -> str:
    if not (match := re.fullmatch(r"(\d{4})[-/](0?[1-9]|1[0-2])", text.strip())):
        raise InputError(f'"{text}" is not a month. Write it as 2025-03.')
    return f"{match[1]}-{match[2]:0>2}"


@dataclass(frozen=True)
class Surveillance:
    ledger: pl.DataFrame
    decisions: pl.DataFrame
    definition: Definition
    model: RiskModel | None
    own: bool
    """Whether the model was fitted on these same records, whose overall ratio is then about 1."""
    no_model: str | None
    unread: int
    """Rows of `surgeries` that were set aside at import, and so are in no count."""
    real_dates: bool
    scope: str = ""
    part_of_each: bool = False
    """Whether `within` has left out some months or hospitals of a category."""

    @classmethod
    def of(
        cls,
        parts: Sequence[Counted],
        queue: pl.DataFrame,
        decisions: pl.DataFrame,
        definition: Definition,
        loaded: RiskModel | None,
        *,
        real_dates: bool,
    ) -> "Surveillance":
        rows = pl.concat(part.rows for part in parts)
        rows = ledger(rows, queue, decisions, counting(definition.name), real_dates=real_dates)
        model, no_model = loaded, None
        if loaded is None:
            try:
                model = own_model(rows, definition.name)
            except InputError as error:
                no_model = str(error)
        rows = with_risks(rows, model, definition.first_day)
        unread = sum(part.unread for part in parts)
        return cls(rows, decisions, definition, model, loaded is None, no_model, unread, real_dates)

    def within(
        self,
        since: str | None = None,
        until: str | None = None,
        category: str | Sequence[str] | None = None,
        hospital: str | None = None,
    ) -> "Surveillance":
        """The operations of those months (both included), categories or hospital, with the same risks."""
        kept, words = [pl.lit(True)], [self.scope]
        since, until = (month and month_named(month) for month in (since, until))
        if since or until:
            tables.groups("month", real_dates=self.real_dates)
            if since and until and since > until:
                raise InputError(f"{since} comes after {until}.")
            kept.append(col("month").is_between(pl.lit(since or "0000"), pl.lit(until or "9999-12")))
            words.append(
                " ".join(f"{word} {month}" for word, month in (("from", since), ("to", until)) if month)
            )
        if category:
            given = [category] if isinstance(category, str) else category
            names = [name.strip().upper() for each in given for name in each.split(",")]
            if unknown := set(names).difference(terms.CATEGORIES):
                raise InputError(
                    f'"{min(unknown)}" is not an NHSN category. They are: {", ".join(terms.CATEGORIES)}.'
                )
            kept.append(col("category").is_in(names))
            words.append(", ".join(names))
        if hospital:
            if hospital not in (known := self.ledger["hospital"].drop_nulls().unique().sort()):
                raise InputError(
                    f'There is no hospital "{hospital}". The records name: {", ".join(known) or "none"}.'
                )
            kept.append(col("hospital") == hospital)
            words.append(hospital)
        part = self.part_of_each or bool(since or until or hospital)
        return replace(
            self, ledger=self.ledger.filter(kept), scope="; ".join(filter(None, words)), part_of_each=part
        )

    @property
    def least_predicted(self) -> float:
        return self.model.least_predicted if self.model else 1.0

    def _named(self, table: pl.DataFrame) -> pl.DataFrame:
        return table.with_columns(definition=pl.lit(self.definition.name))

    def rates(self, by: tables.By = "procedure") -> pl.DataFrame:
        groups, density = (
            tables.groups(by, real_dates=self.real_dates),
            counting(self.definition.name).density,
        )
        table = tables.rates(self.ledger, groups, self.least_predicted, density=density)
        if self.circular(by):
            table = table.with_columns(comparison=pl.lit(tables.CANNOT_ASSESS))
        return self._named(table).with_columns(risk_model=pl.lit(self.model and self.model.name, pl.String))

    def circular(self, by: tables.By) -> bool:
        """Whether each group is held against a model fitted on itself, so that its ratio is near 1."""
        return self.own and not self.part_of_each and set(tables.groups(by, real_dates=True)) <= {"procedure"}

    def denominator(self) -> pl.DataFrame:
        return tables.reconciliation(self.ledger)

    def procedures(self) -> pl.DataFrame:
        return self._named(lists.procedures(self.ledger))

    def events(self) -> pl.DataFrame:
        return self._named(lists.events(self.ledger, self.definition.first_day))

    def incomplete(self) -> pl.DataFrame:
        return lists.incomplete(self.ledger)

    def by_verdict(self, audit: pl.DataFrame) -> pl.DataFrame:
        return self._named(association.by_verdict(self.ledger, audit, self.least_predicted))

    def odds_ratios(self, audit: pl.DataFrame) -> pl.DataFrame:
        return self._named(association.odds_ratios(self.ledger, audit))

    def baseline(self) -> RiskModel:
        """A model fitted on these records alone, to load and hold later months against."""
        return own_model(self.ledger, self.definition.name)

    def cusum(
        self, by: tables.By = None, odds_ratio: float = CUSUM_ODDS, limit: float = CUSUM_LIMIT
    ) -> pl.DataFrame:
        """Each group's chart, with a row for each procedure in the ratio, in the order of operating."""
        if not self.real_dates:
            raise InputError("These records' dates were shifted or invented, so they have no order to chart.")
        groups = tables.groups(by, real_dates=True)
        rows = self.ledger.filter(col("predicted").is_not_null())
        rows = rows.with_columns(**groups).select(
            *groups, "surgery_id", "operation_date", "observed", "predicted"
        )
        charted = []
        for part in rows.partition_by(*groups) if groups and len(rows) else [rows]:
            chart = cusum(part["observed"].cast(pl.Int8), part["predicted"], odds_ratio, limit)
            charted.append(part.with_columns(cusum=chart.values, signal=chart.signals))
        return pl.concat(charted)

    def signals(self) -> pl.DataFrame:
        """Every time that the chart of a hospital, a procedure or a surgeon reached its limit."""
        return pl.concat(
            self.cusum(by)
            .filter("signal")
            .select(chart=pl.lit(by), name=by, operation_date="operation_date", surgery_id="surgery_id")
            for by in _WATCHED
        ).sort("operation_date", "chart", "name")
