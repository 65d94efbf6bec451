# ruff: noqa: E501
from dataclasses import asdict
from datetime import datetime, timedelta

import polars as pl
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from periop import InputError
from periop.notes import check_taught, find_all, findings, shown
from periop.notes.reader import LONGEST_NOTE

PIECES = (
    "no|not|denies|absent|resolved|if|risk|history of|possible|mother had|PMH|Denies|Call for|but|and|or|with|is|"
    "pus|Pus|fever|afebrile|red|wound|Wound|incision|calf|thick|yellow|drainage|keflex|for|temp|39|C|none|yes|now|"
    "infection|opened|the|walked|1|.|,|:|;|?|-|(|)|\n|\n\n|\n- |😀|<b>|&nbsp;|é"
)
NOTE = st.lists(st.sampled_from(PIECES.split("|")), max_size=9).map(" ".join)


def phrases(text, *options, **named):
    return [(text[f.start : f.end], f.negated) for f in findings(text, *options, **named)]


@settings(max_examples=150, deadline=None, derandomize=True)
@given(st.lists(NOTE, min_size=2, max_size=8))
def test_a_note_reads_the_same_alone_and_among_others(texts):
    alone = [{"note": at, **asdict(f)} for at, text in enumerate(texts) for f in findings(text)]
    assert find_all(texts).drop("copied").to_dicts() == alone
    for row in alone:
        assert 0 <= row["sentence_start"] <= row["start"] < row["end"] <= row["sentence_end"]
        assert row["sentence_end"] <= len(texts[row["note"]])


@settings(max_examples=100, deadline=None, derandomize=True)
@given(st.text(max_size=30), st.text(max_size=30))
def test_offsets_survive_any_characters(before, after):
    text = f"{before} . abscess . {after}"
    assert (len(before) + 3, len(before) + 10) in [(f.start, f.end) for f in findings(text)]


@pytest.mark.parametrize("text", ["", None, "   \n", "...", "\x00"])
def test_an_empty_note_has_no_findings(text):
    assert findings(text) == []
    assert find_all([text]).schema == find_all(["pus"]).schema == find_all([]).schema


@pytest.mark.parametrize(
    ("text", "language", "expected"),
    [
        ("👩🏽‍⚕️😀 İ ß no pus 🤒 but fever", "en", [("pus", True), ("fever", False)]),
        ("<p>No <b>fever</b></p><p>pus&nbsp;seen</p>", "en", [("fever", True), ("pus", False)]),
        ("<ul><li>no fever</li><li>pus from wound</li></ul>", "en", [("fever", True), ("pus", False)]),
        ("<p>Denies:</p><ul><li>fever</li><li>pus</li></ul>", "en", [("fever", True), ("pus", True)]),
        (
            "<tr><td>Pus</td><td>None</td></tr><tr><td>Fever</td><td>Yes</td></tr>",
            "en",
            [("Pus", True), ("Fever", False)],
        ),
        ('<span class="pus">Dry</span> <style>.fever {}</style>', "en", []),
        ("Temp <38, pus >5 mL", "en", [("pus", False)]),
        (
            r"{\rtf1{\fonttbl{\f0 Pus;}}\f0\fs20 No \b fever\b0\par Pus seen}",
            "en",
            [("fever", True), ("Pus", False)],
        ),
        (r"no fever\npus from wound", "en", [("fever", True), ("pus", False)]),
        (r"{\rtf1 Sem secre\'e7\'e3o purulenta}", "pt", [(r"secre\'e7\'e3o purulenta", True)]),
        ("N&atilde;o h&aacute; infec&ccedil;&atilde;o", "pt", [("infec&ccedil;&atilde;o", True)]),
        ("Na\u0303o ha\u0301 infecc\u0327a\u0303o", "pt", [("infecc\u0327a\u0303o", True)]),
        ("Ab\u00adscess and a biliary ﬁstula", "en", [("Ab\u00adscess", False), ("biliary ﬁstula", False)]),
    ],
)
def test_markup_and_emoji_leave_offsets_and_scope_right(text, language, expected):
    assert phrases(text, language) == expected


def test_markup_can_be_taken_off_for_display():
    assert shown("<p>Sem <b>secre&ccedil;&atilde;o</b></p>\n") == "Sem secreção"


def test_a_two_megabyte_note_has_right_offsets():
    unit = "No fever 😀 today. Pus from the wound. "
    text = unit * (2_000_000 // len(unit) + 1)
    found = find_all([text]).filter("affirmed")
    assert found["start"].to_list() == list(range(unit.index("Pus"), len(text), len(unit)))


def test_the_evidence_from_an_endless_sentence_is_short():
    text = "word " * 5000 + "pus " + "word " * 5000
    (found,) = findings(text)
    assert found.sentence_end - found.sentence_start < 700


def test_a_finding_keeps_its_cue_and_sentence():
    text = "Seen today. It was NEGATIVE  FOR pus. Home soon."
    (found,) = findings(text)
    assert found.cue == "negative for"
    assert text[found.sentence_start : found.sentence_end] == "It was NEGATIVE  FOR pus."


def test_own_terms_replace_the_lexicon():
    found = findings(
        "No change in vision or pus. Chest pain at rest.", terms=["change in vision", "Chest Pain", "pain"]
    )
    assert [(f.concept, f.negated) for f in found] == [("change in vision", True), ("Chest Pain", False)]
    assert findings("pus", terms=[]) == []


def test_each_note_may_have_its_own_language():
    found = find_all(["Dor no local.", "No pain.", "Sem dor."], ["pt", "en", "pt"])
    assert found.select("note", "negated").rows() == [(0, False), (1, True), (2, True)]


def test_a_site_adds_terms_cues_and_exceptions():
    taught = {
        "notes": {"gunk": "pus", "sans": "negated", "pus kit": "ignore"},
        "notes_pt": {"goo": "pus"},
        "drugs": {"x": "y"},
    }
    text = "Gunk seen. Sans fever. Pus kit. Goo."
    assert phrases(text, taught=taught) == [("Gunk", False), ("fever", True)]
    assert phrases(text) == [("fever", False), ("Pus", False)]


@pytest.mark.parametrize(
    ("call", "message"),
    [
        (lambda: findings("pus", "fr"), '"en" or "pt"'),
        (lambda: findings("pus", terms="pus"), "list of phrases"),
        (lambda: findings(b"pus"), "bytes, not text"),
        (lambda: findings("x" * (LONGEST_NOTE + 1)), "limit"),
        (lambda: find_all("pus"), "list of notes"),
        (lambda: find_all(["a", "b"], ["en"]), "1 values for 2 notes"),
        (lambda: check_taught({"notes": {"gunk": "puss"}}), 'Did you mean "pus"'),
        (lambda: check_taught({"notes_fr": {"gunk": "pus"}}), "notes_fr"),
    ],
)
def test_bad_input_is_refused_with_its_cause(call, message):
    with pytest.raises(InputError, match=message):
        call()


def days(*numbers):
    return pl.Series([datetime(2026, 1, 1) + timedelta(days=n) for n in numbers])


def test_a_copied_sentence_is_not_new_evidence():
    texts = [
        "Eating.\n- PUS from the\nwound",
        "Pus from the wound.",
        "Pus from the wound.",
        "More pus from the wound.",
    ]
    found = find_all(texts, patients=["a", "a", "b", "a"], order=days(5, 4, 6, 7))
    assert found["copied"].to_list() == [True, False, False, False]


def test_a_few_words_written_again_are_new():
    texts = ["Febrile.", "Febrile.", "Pus from the wound.", "Pus from the wound."]
    assert not find_all(texts, patients=[1] * 4, order=days(1, 2, 3, 200))["copied"].any()


def test_a_sentence_that_was_first_a_warning_is_new_as_a_fact():
    texts = ["Call for:\n- pus from the wound", "- pus from the wound"]
    assert find_all(texts, patients=[1, 1])["copied"].to_list() == [False, False]
