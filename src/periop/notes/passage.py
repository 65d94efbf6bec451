"""A batch of notes with every term, cue and punctuation mark located.

The rules that follow work on all findings at once. Each asks where the nearest mark of some kind lies.
"""

from collections.abc import Sequence
from functools import cached_property

import numpy as np

from periop.notes.lexicon import BIT, Lexicon
from periop.notes.markup import masked
from periop.notes.phrases import Matches
from periop.notes.tokens import BLANK_LINE, LINE, NUMBER, TITLE, tokenise

_FREQUENT = sum(BIT[kind] for kind in ("filler", "statement", "definite", "and", "purpose", "describes"))


class Marks:
    """Token positions. Where there is none, `before` gives -1 and `after` the closing token."""

    def __init__(self, where: np.ndarray, at: np.ndarray | None = None) -> None:
        self.where = where
        if at is not None:
            self.at = at

    @cached_property
    def at(self) -> np.ndarray:
        return self.where.nonzero()[0]

    @cached_property
    def _padded(self) -> np.ndarray:
        return np.concatenate(([-1], self.at, [len(self.where) - 1]))

    def before(self, tokens: np.ndarray) -> np.ndarray:
        return self._padded[self.at.searchsorted(tokens)]

    def upto(self, tokens: np.ndarray) -> np.ndarray:
        """As `before`, but a token's own mark counts."""
        return self._padded[self.at.searchsorted(tokens, "right")]

    def after(self, tokens: np.ndarray) -> np.ndarray:
        return self._padded[self.at.searchsorted(tokens, "right") + 1]


class Passage:
    def __init__(self, texts: Sequence[str], lexicon: Lexicon) -> None:
        self.lexicon = lexicon
        self.tokens = tokens = tokenise([masked(text) for text in texts])
        self.size = len(tokens.key)
        self.barriers = (tokens.gap >= BLANK_LINE) | ((tokens.gap == LINE) & (tokens.shape == TITLE))
        self.terms = lexicon.terms.phrases.find(tokens, self.barriers)
        self._marks: dict[object, Marks] = {}

    @cached_property
    def in_term(self) -> np.ndarray:
        return self.terms.covering(self.size)

    @cached_property
    def cues(self) -> Matches:
        # No cue runs into a term, so "no change in" cannot swallow the term "change in vision".
        barriers = self.barriers.copy()
        barriers[self.terms.first] = barriers[self.terms.last + 1] = True
        return self.lexicon.cues.find(self.tokens, barriers)

    @cached_property
    def kinds(self) -> np.ndarray:
        """The kinds of the cue that starts at each token, as bits. A term's own words cue nothing."""
        bits = self.lexicon.cue_kinds[self.cues.entry]
        bits[self.in_term[self.cues.first]] &= BIT["describes"]
        return self.spread(self.cues.first, bits)

    @cached_property
    def cue_last(self) -> np.ndarray:
        """The last token of the cue that starts at each token."""
        last = np.arange(self.size)
        last[self.cues.first] = self.cues.last
        last[-1] = -1  # Where there is no cue.
        return last

    @cached_property
    def _cue_entry(self) -> np.ndarray:
        return self.spread(self.cues.first, self.cues.entry)

    def cue_text(self, tokens: np.ndarray) -> np.ndarray:
        """The cue that starts at each token; a "?" or an unanswered ":" is its own cue."""
        text = self.lexicon.cue_text[self._cue_entry[tokens]]
        for sign in "?:":
            text[self.tokens.shape[tokens] == ord(sign)] = sign
        return text

    def spread(self, tokens: np.ndarray, values: np.ndarray | bool = True) -> np.ndarray:
        """One value a token: `values` at `tokens`, and zero elsewhere."""
        spread = np.zeros(self.size, np.asarray(values).dtype)
        spread[tokens] = values
        return spread

    def is_cue(self, tokens: np.ndarray, *kinds: str) -> np.ndarray:
        return (self.kinds[tokens] & sum(BIT[kind] for kind in kinds)) != 0

    @cached_property
    def any_cue(self) -> Marks:
        return Marks(self.kinds != 0)

    @cached_property
    def _cue_lists(self) -> list[tuple[np.ndarray, np.ndarray]]:
        """Positions and kinds of the rarer cues, then of all. Most cues are small words, seldom asked for."""
        at = self.any_cue.at
        bits = self.kinds[at]
        rare = (bits & ~_FREQUENT) != 0
        return [(at.compress(rare), bits.compress(rare)), (at, bits)]

    def cue(self, *kinds: str) -> Marks:
        """Where cues of these kinds start."""
        if kinds not in self._marks:
            wanted = sum(BIT[kind] for kind in kinds)
            at, bits = self._cue_lists[wanted & _FREQUENT != 0]
            at = at.compress((bits & wanted) != 0)
            self._marks[kinds] = Marks(self.spread(at), at)
        return self._marks[kinds]

    def sign(self, characters: str) -> Marks:
        """Where these punctuation marks stand, outside any term."""
        if characters not in self._marks:
            where = self.tokens.shape == ord(characters[0])
            for character in characters[1:]:
                where |= self.tokens.shape == ord(character)
            self._marks[characters] = Marks(where & ~self.in_term)
        return self._marks[characters]

    @cached_property
    def is_word(self) -> np.ndarray:
        return self.tokens.shape <= NUMBER

    @cached_property
    def is_content(self) -> np.ndarray:
        """Words that are neither terms nor small words such as "of the"."""
        return self.is_word & ~self.in_term & ~self.cue("filler", "and", "or").where

    @cached_property
    def _content_upto(self) -> np.ndarray:
        return self.is_content.cumsum(dtype=np.int32)

    def words_between(self, left: np.ndarray, right: np.ndarray) -> np.ndarray:
        """How many content words stand between two tokens."""
        return self._content_upto[right] - self.is_content[right] - self._content_upto[left]
