"""A FHIR export as our tables."""

from collections import Counter
from collections.abc import Callable, Iterator
from contextlib import closing
from functools import lru_cache

from periop.errors import InputError
from periop.records import TABLES
from periop.records.marks import FAULT, FILE, LEFT_OUT, REMARK, SURGICAL
from periop.records.problems import LINE
from periop.sources.archives import unpacked
from periop.sources.fhir import clinical, medications
from periop.sources.fhir.elements import codes
from periop.sources.fhir.links import Links, key_of
from periop.sources.fhir.observations import Row, observation
from periop.sources.fhir.resources import Found, Json, resources
from periop.sources.mapping import TableMapping
from periop.sources.reading import Part, Reader, Surroundings
from periop.sources.spool import Spool

# Each kind of resource: the table that a malformed one is listed under, and what turns it into rows.
_READ: dict[str, tuple[str, Callable[..., Iterator[Row]]]] = {
    "Patient": ("patients", clinical.patient),
    "Encounter": ("stays", clinical.encounter),
    "Procedure": ("surgeries", clinical.procedure),
    "MedicationAdministration": ("medications", medications.administration),
    "MedicationRequest": ("medications", medications.request),
    "AllergyIntolerance": ("allergies", clinical.allergy),
    "Observation": ("measurements", observation),
    "DiagnosticReport": ("notes", clinical.report),
    "Condition": ("codes", clinical.condition),
    "ServiceRequest": ("orders", clinical.service_request),
    "DocumentReference": ("notes", clinical.document),
}
_FOLLOWED = {"Medication", "Specimen", "Location"}
_SURGERY_COLUMNS = [
    "surgery_id",
    "patient_id",
    "incision_time",
    "closure_time",
    "procedure",
    "procedure_code",
]
_SURGERY_COLUMNS += ["surgeon", "room", "hospital", SURGICAL]


def _tallied(counts: Counter[str]) -> str:
    return ", ".join(f"{kind} {count:,}" for kind, count in counts.most_common())


class Fhir(Reader):
    def _own_id(self, patient: Json, url: str | None = None) -> dict[str, str | None]:
        system = self.mapping.patient_identifier
        if system is None:
            return {"patient_id": patient.get("id") or url}
        values = [each.get("value") for each in patient.get("identifier", ()) if each.get("system") == system]
        return {"patient_id": values[0]} if values else {FAULT: f"its Patient has no identifier of {system}"}

    def _referred(self, key: str | None) -> dict[str, str | None]:
        if key is None:
            return {FAULT: "names no patient"}
        if patient := self._links.find(key):
            return self._own_id(patient, key)
        # An export of recent changes leaves out the patients who did not change.
        system = self.mapping.patient_identifier
        prefix = f"Patient?identifier={system}|" if system else "Patient/"
        patient_id = key.removeprefix(prefix)
        if patient_id != key and (not self._links.has_patients or self._around.has_patient(patient_id)):
            return {"patient_id": patient_id}
        return {FAULT: f"refers to {key}, which is not in the export"}

    def _rows(self, found: Found) -> Iterator[Row]:
        resource = found.resource
        kind = resource["resourceType"]
        table, convert = _READ[kind]
        shared: dict[str, str | None] = {}
        try:
            subject = key_of(resource.get("subject") or resource.get("patient"), "Patient")
            shared |= self._own_id(resource, found.url) if kind == "Patient" else self._patient(subject)
            resource.setdefault("id", found.url and found.url.rpartition(":")[2])
            statuses = {
                resource.get("status"),
                resource.get("docStatus"),
                *codes(resource.get("verificationStatus")),
            }
            if "entered-in-error" in statuses:
                shared[LEFT_OUT] = "was entered in error"
            rows = list(convert(resource, self._links, *([found.url] if kind == "Observation" else [])))
        except (AttributeError, LookupError, TypeError, ValueError, OverflowError, InputError):
            rows = [(table, {FAULT: f"is not a well-formed {kind}"})]
        for table, row in rows:
            record = resource.get("id") and "/".join(
                filter(None, [kind, str(resource["id"]), row.get("record_id")])
            )
            yield table, row | shared | {"record_id": record}

    def parts(self, around: Surroundings) -> Iterator[Part]:
        export = unpacked(self.path, around.scratch)
        self._around, self._links = around, Links(export, around.scratch)
        self._patient = lru_cache(4096)(self._referred)
        spools: dict[str, Spool] = {}
        read: Counter[str] = Counter()
        unused: Counter[str] = Counter()
        with closing(self._links):
            for found in resources(export):
                kind = str(found.resource.get("resourceType", "lines that are not resources"))[:60]
                (read if kind in _READ or kind in _FOLLOWED else unused)[kind] += 1
                for table, row in self._rows(found) if kind in _READ else ():
                    if table not in spools:
                        columns = _SURGERY_COLUMNS if table == "surgeries" else TABLES[table].names
                        spools[table] = Spool(around.scratch, [*columns, FILE, FAULT, REMARK, LEFT_OUT])
                    spools[table].add({**row, FILE: found.file, LINE: found.line})
        self.notices.append(f"Resources read: {_tallied(read) or 'none'}.")
        if unused:
            self.notices.append(f"Of kinds that periop does not use: {_tallied(unused)}.")
        for table in TABLES:
            if table in spools:
                how = TableMapping(coded_procedures=table == "surgeries", decimal=".")
                yield Part(table, spools[table].sheet("FHIR resources"), how)


READER = Fhir
