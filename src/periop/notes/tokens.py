"""Cutting text into words, numbers and marks, each with its place in the original."""

import unicodedata
from collections.abc import Sequence
from dataclasses import dataclass
from functools import cache

import numpy as np
from numba import njit

# What a token is. Any other character is a token of its own, whose `shape` is its ASCII code.
LOWER, TITLE, UPPER, NUMBER, SYMBOL = range(5)
# What stands before a token.
NOTHING, HYPHEN, SPACE, LINE, BLANK_LINE, NEW_TEXT = range(6)

INVISIBLE = "\u2060"
"""Stands in for a character that a reader would not see."""
CONTINUATION = "\u034f"
"""Stands in for the rest of a letter that was written as several characters."""

_OTHER, _SMALL, _CAPITAL, _DIGIT, _ACCENT, _UNSEEN, _BLANK, _BREAK = range(8)
_ALIKE = {"‐‑‒–—―−": "-", "•◦▪■●○·‣∙►→\uf0b7\uf0a7": "*", "º˚": "°", "…": "."}
_LIGATURE_FI, _LIGATURE_FL = 0xFB01, 0xFB02
_PRIME = np.uint64(0x100000001B3)
_SEED = np.uint64(0xCBF29CE484222325)


@dataclass(frozen=True)
class Tokens:
    """The tokens of several texts laid end to end, closed by an empty token that starts a new text."""

    start: np.ndarray
    end: np.ndarray
    key: np.ndarray
    """A hash of the token without case or accents."""
    shape: np.ndarray
    gap: np.ndarray
    value: np.ndarray
    """A number's value, else 0."""
    bounds: np.ndarray
    """Where each text starts, and where the last one ends."""


def tokenise(texts: Sequence[str]) -> Tokens:
    bounds = np.cumsum([0, *map(len, texts)])
    codes = np.frombuffer("".join([*texts, " "]).encode("utf-32-le", "surrogatepass"), np.uint32)
    columns = [
        np.empty(len(codes), kind) for kind in (np.int32, np.int32, np.uint64, np.uint8, np.uint8, np.float32)
    ]
    count = _scan(codes, bounds, *_alphabet(), *columns)
    start, end, key, shape, gap, value = (column[:count] for column in columns)
    return Tokens(start, end, key, shape, gap, value, bounds)


@cache
def _alphabet() -> tuple[np.ndarray, np.ndarray]:
    """Each character's class, and its form without case or accent."""
    classes, plain = np.zeros(0x10000, np.uint8), np.arange(0x10000, dtype=np.uint16)
    for code in (*range(0x530), *range(0x1E00, 0x2070), *range(0xFE00, 0xFF5F), 0x3000):
        character = chr(code)
        category = unicodedata.category(character)
        base = unicodedata.normalize("NFKD", character)[0]
        if category == "Mn":
            classes[code] = _ACCENT
        elif character in "\n\r\v\f\x85\u2028\u2029":
            classes[code] = _BREAK
        elif character.isspace() or category == "Cc" or character in '_"“”\u200b':
            classes[code] = _BLANK
        elif category == "Cf" or character in "'’‘`´":
            classes[code] = _UNSEEN
        elif category == "Nd" and base.isascii():
            classes[code] = _DIGIT
        elif character.isalpha():
            classes[code] = _CAPITAL if character.isupper() else _SMALL
        plain[code] = ord(base.lower()[0])
    classes[[_LIGATURE_FI, _LIGATURE_FL]] = _SMALL
    for characters, usual in _ALIKE.items():
        codes = [ord(character) for character in characters]
        classes[codes], plain[codes] = _OTHER, ord(usual)
    return classes, plain


@njit(cache=True, nogil=True)
def _scan(
    codes: np.ndarray,
    bounds: np.ndarray,
    classes: np.ndarray,
    plain: np.ndarray,
    start: np.ndarray,
    end: np.ndarray,
    key: np.ndarray,
    shape: np.ndarray,
    gap: np.ndarray,
    value: np.ndarray,
) -> int:
    count = 0
    for text in range(len(bounds) - 1):
        at, stop, before = bounds[text], bounds[text + 1], NEW_TEXT
        while at < stop:
            code = codes[at] if codes[at] < 0xFFFF else 0xFFFF
            kind, following = classes[code], classes[codes[at + 1] & 0xFFFF]
            if kind >= _ACCENT:
                if kind == _BLANK and before < SPACE:
                    before = SPACE
                elif kind == _BREAK and before < BLANK_LINE and not (code == 13 and codes[at + 1] == 10):
                    before = LINE if before < LINE else BLANK_LINE
                at += 1
                continue
            joins = before == NOTHING and shape[count - 1] <= NUMBER and _SMALL <= following <= _CAPITAL
            if plain[code] == 45 and joins:
                before = HYPHEN
                at += 1
                continue
            start[count], gap[count] = at, before
            hashed, number, last = _SEED, 0.0, at + 1
            if kind == _OTHER:
                hashed = (hashed ^ np.uint64(plain[code] if code < 0xFFFF else codes[at])) * _PRIME
                shape[count] = plain[code] if plain[code] < 128 else SYMBOL
            elif kind == _DIGIT:
                shape[count], place = NUMBER, 0.0
                while at < stop:
                    code = codes[at] if codes[at] < 0xFFFF else 0xFFFF
                    if classes[code] == _DIGIT:
                        digit = plain[code] - 48.0
                        number = number + digit * place if place else number * 10 + digit
                        hashed, place, last = (hashed ^ np.uint64(plain[code])) * _PRIME, place / 10, at + 1
                    elif (code == 44 or code == 46) and not place and 48 <= codes[at + 1] <= 57:
                        hashed, place = (hashed ^ np.uint64(46)) * _PRIME, 0.1
                    else:
                        break
                    at += 1
            else:
                shape[count] = UPPER if kind == _CAPITAL else LOWER
                while at < stop:
                    code = codes[at] if codes[at] < 0xFFFF else 0xFFFF
                    kind = classes[code]
                    if kind in (_SMALL, _CAPITAL):
                        letter = np.uint64(plain[code])
                        if _LIGATURE_FI <= code <= _LIGATURE_FL:
                            hashed = (hashed ^ np.uint64(102)) * _PRIME
                            letter = np.uint64(105 if code == _LIGATURE_FI else 108)
                        hashed, last = (hashed ^ letter) * _PRIME, at + 1
                        if kind == _SMALL and shape[count] == UPPER:
                            shape[count] = TITLE
                    elif kind == _ACCENT:
                        last = at + 1
                    elif kind != _UNSEEN:
                        break
                    at += 1
            end[count], key[count], value[count] = last, hashed, number
            at, before = last, NOTHING
            count += 1
    start[count] = end[count] = bounds[-1]
    key[count], shape[count], gap[count], value[count] = 0, SYMBOL, NEW_TEXT, 0
    return count + 1
