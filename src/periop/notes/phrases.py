"""Finding many phrases at once: a trie over tokens, stored as a hash table of prefixes."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from itertools import pairwise

import numpy as np
from numba import njit

from periop.notes.tokens import Tokens, tokenise

_MIX = 0x9E3779B97F4A7C15
_PREFIX = -1


@dataclass(frozen=True)
class Matches:
    """Runs of tokens, in order; both ends are included."""

    first: np.ndarray
    last: np.ndarray
    entry: np.ndarray

    def __getitem__(self, chosen: np.ndarray) -> "Matches":
        return Matches(self.first[chosen], self.last[chosen], self.entry[chosen])

    def covering(self, tokens: int, *, skip_first: bool = False) -> np.ndarray:
        """Which tokens lie within a match."""
        covered = np.zeros(tokens, bool)
        at, last = self.first + skip_first, self.last
        while len(at := at[inside := at <= last]):
            covered[at] = True
            at, last = at + 1, last[inside]
        return covered


class Phrases:
    """Phrases that read alike, whatever their case, accents and spacing, share one entry."""

    def __init__(self, phrases: Sequence[str]) -> None:
        prefixes: dict[int, int] = {}
        self.entries: list[int] = []
        """For each phrase, the position of the first that reads like it."""
        for position, words in enumerate(_keys(phrases)):
            state = 0
            for word in words:
                state = ((state * _MIX + word) * _MIX & 0xFFFFFFFFFFFFFFFF) | 1
                prefixes.setdefault(state, _PREFIX)
            if words and prefixes[state] == _PREFIX:
                prefixes[state] = position
            self.entries.append(prefixes.get(state, position))
        size = 8 << len(prefixes).bit_length()
        slots: dict[int, int] = {}
        for state in prefixes:
            slot = (state >> 36) % size
            while slot in slots:
                slot = (slot + 1) % size
            slots[slot] = state
        self._states, self._found = np.zeros(size, np.uint64), np.zeros(size, np.int32)
        self._states[list(slots)] = np.array(list(slots.values()), np.uint64)
        self._found[list(slots)] = list(prefixes.values())

    def find(self, tokens: Tokens, barriers: np.ndarray) -> Matches:
        """The leftmost longest matches. None runs on into a token marked in `barriers`."""
        first, last, entry = np.empty((3, len(barriers)), np.int64)
        count = _walk(tokens.key, barriers, self._states, self._found, first, last, entry)
        return Matches(first[:count], last[:count], entry[:count])


def _keys(phrases: Sequence[str]) -> Iterator[list[int]]:
    tokens = tokenise(phrases)
    keys = tokens.key.tolist()
    return (keys[a:b] for a, b in pairwise(tokens.start.searchsorted(tokens.bounds).tolist()))


@njit(cache=True, nogil=True)
def _walk(
    keys: np.ndarray,
    barriers: np.ndarray,
    states: np.ndarray,
    found: np.ndarray,
    first: np.ndarray,
    last: np.ndarray,
    entry: np.ndarray,
) -> int:
    count, at, mask, mix = 0, 0, len(states) - 1, np.uint64(_MIX)
    while at < len(keys) - 1:
        state, reached, longest = np.uint64(0), at, -1
        while reached == at or not barriers[reached]:
            state = ((state * mix + keys[reached]) * mix) | np.uint64(1)
            slot = np.int64(state >> np.uint64(36)) & mask
            while states[slot] and states[slot] != state:
                slot = (slot + 1) & mask
            if not states[slot]:
                break
            if found[slot] != _PREFIX:
                longest, entry[count] = reached, found[slot]
            reached += 1
        if longest >= 0:
            first[count], last[count] = at, longest
            count += 1
            at = longest
        at += 1
    return count
