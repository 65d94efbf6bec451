"""The OMOP Common Data Model, 5.3 and 5.4, from files or a database, with or without its vocabulary."""

from collections.abc import Iterator
from contextlib import ExitStack

import polars as pl
import sqlalchemy as sa

from periop import terms
from periop.errors import InputError
from periop.records import TABLES
from periop.records.marks import FAULT, FILE, MISDATED
from periop.records.problems import LINE
from periop.sources.archives import unpacked
from periop.sources.files import entries
from periop.sources.mapping import TableMapping
from periop.sources.reading import Part, Reader, Surroundings, is_database
from periop.sources.sheets import Sheet, plain_name
from periop.sources.wards import INTENSIVE_CARE, UNDOTTED_ICD9, is_support
from periop.sources.warehouse import connected, fetched

_USED = ("person", "death", "visit_occurrence", "visit_detail", "procedure_occurrence", "drug_exposure")
_USED += ("measurement", "condition_occurrence", "observation", "note", "concept")  # type: ignore[assignment]

# Standard concepts, so that the vocabulary tables are not needed.
_SEXES = {"8507": "M", "8532": "F"}
_INPATIENT = ["9201", "262", "8717", "581385", "38004515"]
_EMERGENCY = ["9203", "8870"]
_ICU = ["32037", "581379", "4148981", "4149943", "4305366", "40481392", "763903"]
_ADMINISTERED = ["32818", "32830", "38000179", "38000180", "43542358", "581373"]
_BILLED = ["32810", "32821", "32852", "32853", "32854", "32855", "32019", "32823", "32824"]
_VOCABULARIES = {"ICD9CM": "icd9", "ICD10CM": "icd10", "ICD10": "icd10", "ICD9Proc": "icd9proc"}
_VOCABULARIES |= {"ICD10PCS": "icd10pcs", "SNOMED": "snomed", "CPT4": "cpt"}
_STILL_A_PATIENT = "32220"
_ROUTES = {"4171047": "intravenous", "4132161": "oral", "4302612": "intramuscular", "4263689": "topical"}
_UNITS = {"8840": "mg/dL", "8749": "umol/L", "8753": "mmol/L", "8587": "mL", "9529": "kg", "8582": "cm"}
_MEASURES = dict.fromkeys(["3016723", "3020564", "3051825"], "creatinine")
_MEASURES |= {"3025315": "weight", "3036277": "height"}
_CULTURE = r"(?i)cultur|identified|isolate"


class _Table:
    """One OMOP table. A column that this version or site lacks reads as empty."""

    def __init__(self, rows: pl.LazyFrame, concepts: pl.DataFrame) -> None:
        self.rows, self._concepts = rows, concepts
        self._names = set(rows.collect_schema())

    def __getitem__(self, name: str) -> pl.Expr:
        return pl.col(name) if name in self._names else pl.lit(None, pl.String)

    def concept(self, stem: str, field: str = "concept_name") -> pl.Expr:
        known = self._concepts
        return self[f"{stem}_concept_id"].replace_strict(known["concept_id"], known[field], default=None)

    def standard(self, stem: str, meanings: dict[str, str]) -> pl.Expr:
        return self[f"{stem}_concept_id"].replace_strict(meanings, default=None, return_dtype=pl.String)

    def visit_end(self, stem: str) -> pl.Expr:
        # The CDM requires an end, so a visit that is still going on holds the date of the extract.
        return pl.when(self[f"{stem}_type_concept_id"].ne_missing(_STILL_A_PATIENT)).then(
            self.time(f"{stem}_end")
        )

    def name(self, stem: str) -> pl.Expr:
        return pl.coalesce(self.concept(stem), self.concept(f"{stem}_source"), self[f"{stem}_source_value"])

    def time(self, stem: str) -> pl.Expr:
        # The CDM's conventions write an unknown time as midnight.
        return pl.coalesce(self[f"{stem}_datetime"], self[f"{stem}_date"]).str.replace(
            r"[ T]00:00(:00(\.0+)?)?$", ""
        )

    def code(self, stem: str) -> dict[str, pl.Expr]:
        vocabulary = self.concept(f"{stem}_source", "vocabulary_id")
        source = pl.coalesce(self.concept(f"{stem}_source", "concept_code"), self[f"{stem}_source_value"])
        system = pl.when(source.is_null()).then(self.concept(stem, "vocabulary_id")).otherwise(vocabulary)
        code = pl.coalesce(source, self.concept(stem, "concept_code"))
        return {"code": code, "system": system.replace_strict(_VOCABULARIES, default=system)}

    def as_(
        self, identity: str | None, where: pl.Expr | bool = True, **columns: pl.Expr | str
    ) -> pl.LazyFrame:
        record = {"record_id": pl.format(f"{identity}/{{}}", self[f"{identity}_id"])} if identity else {}
        return self.rows.filter(where).select(LINE, FILE, FAULT, "patient_id", **record, **columns)


class Omop(Reader):
    def _sheets(self, around: Surroundings, stack: ExitStack) -> Iterator[tuple[str, Sheet]]:
        if not is_database(self.location):
            for entry in entries(unpacked(self.path, around.scratch)):
                name = entry.stem.rstrip("0123456789_")
                name = name if name in _USED else plain_name(entry.path.parent.name)
                if name in _USED:
                    yield name, entry.open(around.scratch, ["person_id", "concept_id", f"{name}_id"])
            return
        connection, schema = stack.enter_context(connected(self.location)), self.mapping.database_schema
        inspector = sa.inspect(connection)
        for name in (*inspector.get_table_names(schema), *inspector.get_view_names(schema)):
            if name.lower() in _USED:
                result = connection.execute(
                    sa.select(sa.text("*")).select_from(sa.table(name, schema=schema))
                )
                yield name.lower(), fetched(result, name, around.scratch)[0]

    def _tables(self, around: Surroundings) -> dict[str, _Table]:
        found: dict[str, list[pl.LazyFrame]] = {}
        with ExitStack() as stack:
            for name, sheet in self._sheets(around, stack):
                text = [pl.col(h).cast(pl.String).str.strip_chars().replace("", None) for h in sheet.headers]
                cells = sheet.lazy().select(LINE, *text).rename({h: h.lower() for h in sheet.headers})
                if name != "concept" and "person_id" not in cells.collect_schema():
                    raise InputError(f"{sheet.origin} has no column person_id, so it is not an OMOP table.")
                found.setdefault(name, []).append(cells.with_columns(pl.lit(sheet.origin).alias(FILE)))
        frames = {name: pl.concat(parts, how="diagonal") for name, parts in found.items()}
        if "person" not in frames:
            raise InputError("There is no person table, so this is not an OMOP database.")
        concepts = _concepts_used(frames.pop("concept", None), list(frames.values()))
        if concepts.is_empty():
            self.notices.append("No vocabulary was found, so names and codes come from the source values.")
        identifier = (self.mapping.patient_identifier or "person_id").lower()
        if identifier not in frames["person"].collect_schema():
            raise InputError(
                f'The person table has no column "{identifier}", the mapping\'s patient_identifier.'
            )
        people = (
            frames["person"].select("person_id", patient_id=identifier).unique("person_id").collect().lazy()
        )
        orphan = pl.when(pl.col("patient_id").is_null()).then(pl.lit("names a person who is not in person"))
        absent = people.select(pl.lit(0, pl.UInt32).alias(LINE), pl.lit("").alias(FILE), "person_id").clear()
        return {
            name: _Table(
                frames.get(name, absent)
                .join(people, on="person_id", how="left", maintain_order="left")
                .with_columns(orphan.alias(FAULT)),
                concepts,
            )
            for name in _USED[:-1]
        }

    def parts(self, around: Surroundings) -> Iterator[Part]:
        omop = self._tables(around)
        made = [*_people(omop), *_procedures(omop), *_stays(omop), *_results(omop), *_others(omop)]
        for table, origin, rows in sorted(made, key=lambda each: list(TABLES).index(each[0])):
            if len(rows.head(1).collect()):
                headers = [name for name in rows.collect_schema() if not name.startswith("_")]
                how = TableMapping(coded_procedures=table == "surgeries", decimal=".")
                yield Part(table, Sheet(origin, headers, rows, points_are_decimal=True), how)


Made = Iterator[tuple[str, str, pl.LazyFrame]]


def _concepts_used(concept: pl.LazyFrame | None, tables: list[pl.LazyFrame]) -> pl.DataFrame:
    """The full vocabulary has millions of rows, of which a site uses thousands."""
    fields = ["concept_id", "concept_name", "vocabulary_id", "concept_code"]
    if concept is None:
        return pl.DataFrame(schema=dict.fromkeys(fields, pl.String))
    used = pl.concat(
        table.select(concept_id=pl.col(name).unique())
        for table in tables
        for name in table.collect_schema()
        if name.endswith("concept_id")
    )
    named = concept.select(fields).filter(pl.col("concept_id") != "0")
    return named.join(used, on="concept_id", how="semi").unique("concept_id").collect(engine="streaming")


def _people(omop: dict[str, _Table]) -> Made:
    person, death = omop["person"], omop["death"]
    # A birth known to the year is placed in its middle.
    middle = pl.when(person["month_of_birth"].is_null()).then(pl.lit("1")).otherwise(pl.lit("15"))
    parts = (
        person["year_of_birth"],
        person["month_of_birth"].fill_null("7"),
        pl.coalesce(person["day_of_birth"], middle),
    )
    sex = person["gender_concept_id"].replace_strict(_SEXES, default=person["gender_source_value"])
    rows = person.as_(
        None,
        birth_date=pl.coalesce(person["birth_datetime"].str.head(10), pl.format("{}-{}-{}", *parts)),
        sex=sex,
    )
    deaths = (
        death.rows.with_columns(death_time=death.time("death"))
        .group_by("patient_id")
        .agg(pl.min("death_time"))
    )
    yield "patients", "person", rows.join(deaths, on="patient_id", how="left", maintain_order="left")


def _with_visit(table: _Table, visits: _Table) -> None:
    """Adds `admitted` and `discharged`, the span of each row's visit."""
    spans = visits.rows.with_columns(
        _visit=visits["visit_occurrence_id"],
        admitted=visits.time("visit_start"),
        discharged=visits.time("visit_end"),
    ).select("_visit", "admitted", "discharged")
    rows = table.rows.with_columns(_visit=table["visit_occurrence_id"])
    table.rows = rows.join(spans.unique("_visit"), on="_visit", how="left", maintain_order="left")


def _procedures(omop: dict[str, _Table]) -> Made:
    done, origin = omop["procedure_occurrence"], "procedure_occurrence"
    _with_visit(done, omop["visit_occurrence"])
    code, name = (
        done.code("procedure"),
        pl.coalesce(done.concept("procedure"), done.concept("procedure_source")),
    )
    billed = done["procedure_type_concept_id"].is_in(_BILLED).fill_null(False)
    time = done.time("procedure")
    start, end = pl.when(billed).then(time.str.head(10)).otherwise(time), done.time("procedure_end")
    at_discharge = billed & (time == pl.col("discharged")) & (start != pl.col("admitted").str.head(10))
    icd = code["system"].str.starts_with("icd").fill_null(True)
    yield (
        "surgeries",
        origin,
        done.as_(
            None,
            surgery_id=done["procedure_occurrence_id"],
            incision_time=start,
            closure_time=pl.when(end > start).then(end),
            procedure=pl.coalesce(name, pl.when(~icd).then(code["code"])),
            procedure_code=pl.when(icd).then(code["code"].str.replace(UNDOTTED_ICD9, "$1.$2")),
            **{
                MISDATED: pl.when(at_discharge).then(
                    pl.lit("is dated at discharge, so it was probably done earlier")
                )
            },
        ),
    )
    reported = pl.when(billed).then("discharged")
    yield (
        "codes",
        origin,
        done.as_(origin, time=start, source=pl.lit("procedure"), reported_time=reported, **code),
    )
    names = done.rows.select(name.drop_nulls().unique()).collect().to_series()
    support = name.is_in([each for each in names if is_support(each)])
    stop = pl.coalesce(pl.when(end > start).then(end), pl.lit("ended, at a time not given"))
    yield "therapies", origin, done.as_(origin, support & ~billed, kind=name, start_time=start, end_time=stop)
    imaging = name.str.contains(r"(?i)\bct\b|\bmri\b|tomograph|magnetic resonance|ultraso|drainage|consult")
    yield "orders", origin, done.as_(origin, imaging, time=start, name=name)


def _stays(omop: dict[str, _Table]) -> Made:
    for origin, stem in (("visit_occurrence", "visit"), ("visit_detail", "visit_detail")):
        visits = omop[origin]
        concept, start, end = (
            visits[f"{stem}_concept_id"],
            visits.time(f"{stem}_start"),
            visits.visit_end(stem),
        )
        icu = concept.is_in(_ICU) | visits.name(stem).str.contains(INTENSIVE_CARE)
        nights = (
            end.str.head(10).str.to_date("%F", strict=False)
            - start.str.head(10).str.to_date("%F", strict=False)
        ).dt.total_days()
        # Some sites class an admission by how it began.
        admitted = concept.is_in(_INPATIENT) | (concept.is_in([*_EMERGENCY, "8883"]) & (nights > 1))
        kind = (
            pl.when(admitted)
            .then(pl.lit("inpatient"))
            .when(concept.is_in(_EMERGENCY))
            .then(pl.lit("emergency"))
        )
        kind = pl.when(icu).then(pl.lit("icu")).otherwise(kind.otherwise(pl.lit("clinic")))  # type: ignore[assignment]
        wanted = icu.fill_null(False) if origin == "visit_detail" else True
        yield "stays", origin, visits.as_(origin, wanted, kind=kind, start_time=start, end_time=end)


def _results(omop: dict[str, _Table]) -> Made:
    results, origin = omop["measurement"], "measurement"
    name, said = (
        results.name("measurement"),
        pl.coalesce(results.concept("value_as"), results["value_source_value"]),
    )
    clock = results["measurement_time"].str.extract(r"^(\d\d?:\d\d(?::\d\d)?)$")
    time = results.time("measurement")
    time = (
        pl.when((time.str.len_chars() == 10) & ~clock.str.contains("^[0:]+$"))
        .then(time + " " + clock)
        .otherwise(time)
    )
    cultured = (name.str.contains(_CULTURE) & results["value_as_number"].is_null()).fill_null(False)
    # A value may have been converted on its way in, and then only the concept gives its unit.
    unit = pl.coalesce(
        results.concept("unit", "concept_code"),
        results.standard("unit", _UNITS),
        results["unit_source_value"],
    )
    loinc = pl.when(results.concept("measurement", "vocabulary_id") == "LOINC").then(
        results.concept("measurement", "concept_code")
    )
    known = [
        code
        for code in results.rows.select(loinc.drop_nulls().unique()).collect().to_series()
        if terms.measure_name(code)
    ]
    measure = pl.coalesce(
        pl.when(loinc.is_in(known)).then(loinc), results.standard("measurement", _MEASURES), name
    )
    value = pl.coalesce(results["value_as_number"], said)
    yield (
        "measurements",
        origin,
        results.as_(origin, ~cultured, time=time, name=measure, value=value, unit=unit),
    )
    yield "cultures", origin, results.as_(origin, cultured, time=time, specimen=name, organism=said)


def _others(omop: dict[str, _Table]) -> Made:
    drugs, origin = omop["drug_exposure"], "drug_exposure"
    given = drugs["drug_type_concept_id"].is_in(_ADMINISTERED)
    start, end = drugs.time("drug_exposure_start"), drugs.time("drug_exposure_end")
    # The CDM requires an end date. For one dose it repeats the start's, and says nothing of an infusion.
    single = given & (end == start.str.head(10))
    # `quantity` counts tablets or packs, unless a unit says that it is a dose.
    unit = drugs["dose_unit_source_value"]
    yield (
        "medications",
        origin,
        drugs.as_(
            origin,
            time=start,
            end_time=pl.when(~single.fill_null(False)).then(end),
            drug=drugs.name("drug"),
            dose=pl.when(unit.is_not_null()).then(drugs["quantity"]),
            unit=unit,
            route=pl.coalesce(
                drugs.standard("route", _ROUTES), drugs["route_source_value"], drugs.concept("route")
            ),
            status=pl.when(given).then(pl.lit("given")).otherwise(pl.lit("ordered")),
        ),
    )
    found, origin = omop["condition_occurrence"], "condition_occurrence"
    _with_visit(found, omop["visit_occurrence"])
    billed = found["condition_type_concept_id"].is_in(_BILLED) & pl.col("admitted").is_not_null()
    time = pl.when(billed).then("admitted").otherwise(found.time("condition_start"))
    yield (
        "codes",
        origin,
        found.as_(origin, time=time, end_time=pl.when(billed).then("discharged"), **found.code("condition")),
    )

    seen = omop["observation"]
    name = seen.name("observation")
    substance = pl.coalesce(seen.concept("value_as"), seen["value_as_string"], name)
    yield (
        "allergies",
        "observation",
        seen.as_("observation", name.str.contains("(?i)allerg"), substance=substance),
    )
    notes = omop["note"]
    kind = pl.coalesce(notes["note_title"], notes.concept("note_class"))
    yield "notes", "note", notes.as_("note", time=notes.time("note"), text=notes["note_text"], kind=kind)


READER = Omop
