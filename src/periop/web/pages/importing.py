"""Importing: upload, confirm the columns, see what would happen, import, and undo."""

from collections.abc import Callable, Sequence
from dataclasses import asdict
from datetime import datetime
from functools import cache
from io import BytesIO
from time import monotonic
from typing import Annotated, Any
from urllib.parse import unquote
from zoneinfo import ZoneInfo, available_timezones

import polars as pl
from fastapi import Depends, Form, Header, HTTPException, Response
from fastapi.concurrency import run_in_threadpool
from starlette.requests import ClientDisconnect
from xlsxwriter import Workbook

from periop.errors import InputError
from periop.records import TABLES, problems
from periop.records.text import decoded
from periop.reports.sections import Block, Figures, Listing, Notice, Section
from periop.store.snapshot import Batch
from periop.web import choices as choosing
from periop.web.choices import Choices
from periop.web.drafts import LARGEST_UPLOAD, Draft
from periop.web.features import Feature, Link
from periop.web.guard import guarded
from periop.web.jobs import Ending
from periop.web.sections import report
from periop.web.tables import Format, attachment, download, published
from periop.web.visits import Visit, Visiting
from periop.workspace import ImportSummary, Workspace
from periop.workspace.users import Role

_COLUMNS, _CHECK, _MOST_SHOWN = "/import/columns", "/import/check", 20
_COUNTS = ("file", "table", "read", "kept", "set_aside", "duplicates", "corrected")
router = guarded(Role.REVIEWER, prefix="/import")
uploads = guarded(Role.REVIEWER, prefix="/import", largest=LARGEST_UPLOAD)
Text = Annotated[str, Form()]


def _draft(visit: Visit, mark: str | None = None) -> Draft:
    """The user's own upload. With a form's `mark`, it must be as that form showed it."""
    draft = visit.desk.draft
    if draft is None or not draft.folder.is_dir():
        raise HTTPException(303, "Nothing is uploaded.", {"Location": "/import"})
    if mark is not None:
        visit.site.jobs.require_idle(visit.user.name)
        if mark != draft.mark:
            raise InputError("The files or choices changed after that page was shown. Look at them again.")
    draft.touched = monotonic()
    return draft


def _choices(draft: Draft) -> Choices:
    if draft.choices is None:
        raise HTTPException(303, "The files have not been read.", {"Location": "/import"})
    return draft.choices


def _checked(draft: Draft) -> ImportSummary:
    if draft.checked is None:
        raise HTTPException(303, "The files have not been checked.", {"Location": _COLUMNS})
    return draft.checked


def _start(visit: Visit, title: str, work: Callable[[Workspace], Ending], back: str) -> Response:
    return visit.redirect(visit.site.jobs.start(title, visit.user.name, work, back).path)


def _account(tallies: Sequence[dict[str, Any]], found: pl.DataFrame, notices: Sequence[str]) -> list[Block]:
    """What an import did, or would do."""
    counts = pl.DataFrame([{name: tally[name] for name in _COUNTS} for tally in tallies])
    total = counts.sum().row(0, named=True)
    figures = [
        (f"{total['read']:,}", "Rows read", f"from {counts['file'].n_unique():,} files or sheets"),
        (f"{total['kept']:,}", "Kept", f"{total['corrected']:,} of them correct an earlier row"),
        (f"{total['set_aside']:,}", "Set aside", "each is listed, with its reason"),
        (f"{total['duplicates']:,}", "Duplicates", "already held, so not added twice"),
    ]
    said = [*notices, *(notice for tally in tallies for notice in tally["notices"])]
    blocks: list[Block] = [Figures(figures), *map(Notice, said), Listing("Rows by file", counts)]
    if len(found):
        first = found.select("file", "row", "column", "value", "reason", "action").head(_MOST_SHOWN)
        blocks += [
            Listing("Kinds of problem", problems.commonest(found).head(_MOST_SHOWN)),
            Listing("The first problems", first, f"There are {len(found):,} in all."),
        ]
    return blocks


def _imports(workspace: Workspace) -> list[Batch]:
    with workspace.snapshot() as snapshot:
        return [batch for batch in snapshot.batches if batch.kind == "import"]


@router.get("")
def start(visit: Visiting) -> Response:
    workspace, imports = visit.workspace, _imports(visit.workspace)
    draft, sections, latest = visit.desk.draft, [], {}
    if imports:
        summary, found = imports[-1].summary, workspace.problems()
        when = datetime.fromisoformat(imports[-1].created).astimezone(ZoneInfo(workspace.context().zone))
        latest = {"id": imports[-1].id, "when": when, "problems": len(found)}
        sections = [Section("", _account(summary["tallies"], found, summary["notices"]))]
    files = draft.files if draft else {}
    return report(
        visit, "import.html", sections, files=files, latest=latest, tables=TABLES, largest=LARGEST_UPLOAD
    )


@uploads.put("/files")
async def upload(visit: Visiting, x_file_name: Annotated[str, Header()]) -> dict[str, int]:
    """The body is the file. Its name may identify someone, so it comes in a header and not in the address."""
    visit.site.jobs.require_idle(visit.user.name)
    desk = visit.desk
    if desk.draft is None or not desk.draft.folder.is_dir():
        desk.draft = Draft.new(visit.workspace.folder)
    draft = desk.draft
    try:
        with draft.receiving(unquote(x_file_name)) as file:
            async for chunk in visit.request.stream():
                draft.touched = monotonic()
                await run_in_threadpool(file.write, chunk)
            size = file.tell()
    except ClientDisconnect:
        raise HTTPException(400, "The upload was cut short, and was not kept.") from None
    except OSError as error:
        raise HTTPException(507, f"The server could not store the file: {error.strerror}.") from None
    await run_in_threadpool(visit.record, "uploaded", None, f"{size:,} bytes")
    return {"bytes": size}


@router.post("/remove")
def remove(visit: Visiting, name: Text) -> Response:
    visit.site.jobs.require_idle(visit.user.name)
    _draft(visit).remove(name)
    return visit.redirect("/import")


@router.post("/discard")
def discard(visit: Visiting) -> Response:
    visit.site.jobs.require_idle(visit.user.name)
    visit.desk.discard_draft()
    return visit.redirect("/import", "The uploaded files are deleted. Nothing was imported.")


@router.post("/read")
def read(visit: Visiting) -> Response:
    draft = _draft(visit)

    def work(workspace: Workspace) -> Ending:
        workspace.progress("Looking at the files", 0, None)
        draft.unpack()
        written = draft.mapping_file()
        text = None if written is None else decoded(written, "The mapping")
        draft.changed(Choices.proposed(draft.extract, workspace.folder, workspace.context(), text))
        return Ending(_COLUMNS)

    return _start(visit, "Reading the files", work, "/import")


@cache
def _zones() -> list[str]:
    return ["UTC", *sorted(zone for zone in available_timezones() if "/" in zone and "Etc/" not in zone)]


def _zone(workspace: Workspace) -> str | None:
    with workspace.snapshot() as snapshot:
        return snapshot.settings.get("timezone")


@router.get("/columns")
def columns(visit: Visiting) -> Response:
    draft = _draft(visit)
    return visit.page(
        "import_columns.html",
        choices=_choices(draft),
        mark=draft.mark,
        zone=_zone(visit.workspace),
        zones=_zones(),
        tables=TABLES,
        conventions=choosing.CONVENTIONS,
        languages=choosing.LANGUAGES,
        coverage=choosing.COVERAGE,
        units_of=choosing.units_of,
    )


def _load(workspace: Workspace, draft: Draft, *, dry_run: bool) -> ImportSummary:
    choices = _choices(draft)
    zone = None if _zone(workspace) else choices.timezone or None
    try:
        return workspace.load(draft.extract, mapping=choices.mapping(), timezone=zone, dry_run=dry_run)
    except InputError as error:
        hint = "\nHere, that is chosen above the file's preview."
        asks = not choices.written and any(name in str(error) for name in ("date_order", "decimal ="))
        raise InputError(str(error) + hint * asks) from error


async def _fields(visit: Visiting) -> dict[str, Any]:
    return dict(await visit.request.form())


@router.post("/columns")
def confirm(visit: Visiting, fields: Annotated[dict[str, Any], Depends(_fields)]) -> Response:
    draft = _draft(visit, str(fields.get("mark")))
    choices = _choices(draft)
    draft.changed(choices)
    seen = choices.confirm(fields)
    if "unwritten" in fields:
        choices.written = None
    if not seen or "check" not in fields:
        return visit.redirect(
            _COLUMNS + (f"#sheet-{fields['at']}" if str(fields.get("at")).isdecimal() else "")
        )
    if not (choices.timezone or _zone(visit.workspace)):
        return visit.redirect(_COLUMNS, "Choose the hospital's time zone.", "error")

    def work(workspace: Workspace) -> Ending:
        draft.checked = _load(workspace, draft, dry_run=True)
        return Ending(_CHECK)

    return _start(visit, "Checking the files", work, _COLUMNS)


@router.get("/check")
def check(visit: Visiting) -> Response:
    draft = _draft(visit)
    found = _checked(draft)
    blocks = _account([asdict(tally) for tally in found.tallies], found.problems, found.notices)
    if len(unknown := found.unknown_terms):
        caption = (
            f"{len(unknown):,} in all. Their rows are kept, and you can teach them before or after importing."
        )
        blocks.append(Listing("Terms that periop does not know", unknown.head(_MOST_SHOWN), caption))
    return report(
        visit,
        "import_check.html",
        [Section("", blocks)],
        mark=draft.mark,
        problems=len(found.problems),
        unknown=len(unknown),
    )


@router.get("/check/problems.{format}")
def checked_problems(visit: Visiting, format: Format) -> Response:
    return download(visit, "problems", _checked(_draft(visit)).problems, format)


@router.post("/check")
def load(visit: Visiting, mark: Text) -> Response:
    if (running := visit.site.jobs.running(visit.user.name)) and running.title == "Importing":
        return visit.redirect(running.path)
    draft, desk = _draft(visit, mark), visit.desk
    _checked(draft)

    def work(workspace: Workspace) -> Ending:
        counts = _load(workspace, draft, dry_run=False).counts.sum().row(0, named=True)
        said = f"{counts['kept']:,} rows kept and {counts['set_aside']:,} set aside"
        visit.record("imported", detail=said)
        desk.discard_draft()
        _choices(draft).remember(workspace.folder)
        return Ending("/import", f"Imported: {said}. The uploaded files are deleted.")

    return _start(visit, "Importing", work, _CHECK)


@router.post("/undo")
def undo(visit: Visiting, batch: Annotated[int, Form()]) -> Response:
    def work(workspace: Workspace) -> Ending:
        if [each.id for each in _imports(workspace)[-1:]] != [batch]:
            raise InputError("That is no longer the latest import. Nothing was undone.")
        rows = sum(tally.kept for tally in workspace.undo())
        visit.record("undid import", detail=f"{rows:,} rows")
        return Ending("/import", f"The import of {rows:,} rows is undone. Decisions are kept.")

    return _start(visit, "Undoing the import", work, "/import")


@router.get("/templates.xlsx")
def workbook_template(visit: Visiting) -> Response:
    with Workbook(content := BytesIO(), {"in_memory": True}) as book:
        # As text, an ID keeps the zeros at its start.
        text, bold, plain = (
            book.add_format(f) for f in ({"num_format": "@"}, {"bold": True}, {"italic": True})
        )
        for table in TABLES.values():
            sheet = book.add_worksheet(table.name)
            sheet.freeze_panes(1, 0)
            for place, column in enumerate(table.columns):
                sheet.set_column(place, place, 20, text if column.kind in ("id", "code") else None)
                sheet.write_string(0, place, column.name, bold if column.required else plain)
                sheet.write_comment(0, place, "Required. " * column.required + column.meaning)
    return attachment(visit, "periop-template.xlsx", content.getvalue())


@router.get("/templates/{table}.csv")
def table_template(visit: Visiting, table: str) -> Response:
    if table not in TABLES:
        raise HTTPException(404, "There is no such table.")
    return attachment(visit, f"{table}.csv", (",".join(TABLES[table].names) + "\r\n").encode())


def problem_rows(visit: Visiting) -> pl.DataFrame:
    """What was wrong with the rows of the latest import."""
    return visit.workspace.problems()


FEATURE = Feature(
    [router, uploads, *published("problems", Role.REVIEWER, problem_rows)],
    Link(80, "Import", "/import", Role.REVIEWER),
)
