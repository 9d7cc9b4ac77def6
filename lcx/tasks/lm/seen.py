"""Recognising, in any corpus, the passages that a run has used.

A corpus is cut into chunks of about a line, at places that follow from the text alone, so a passage has the same chunks
wherever it stands. A record holds their hashes, or in a large corpus a sample of them. A passage counts as seen if it
is a whole document, or long enough that it would not recur by chance.
"""

from bisect import bisect_right
from collections.abc import Callable, Iterator
from pathlib import Path

import numpy as np
import pandas as pd

from lcx.data.cache import cached_file
from lcx.data.marks import Record, splitmix
from lcx.data.text.tokenizer import Bytes, Tokenizer
from lcx.tasks.lm.corpus import Corpus

# Lengths are in bytes. A token of any other tokenizer counts as four.
LEAST_PASSAGE = 256
LEAST_LINE = 16  # a shorter one joins the next
MEAN_CHUNK = 128  # inside a long line
CUT_CONTEXT = 4  # tokens that decide whether a long line is cut behind them

HASH_BITS = 44
MOST_HASHES = 2**18  # in a record
LEAST_GAP = 8  # sampled chunks between two seen passages, for what lies between them to count as new
MOST_SEEN_SHARE = 1 / 3  # of the sample outside those passages; beyond it, seen and new text cannot be told apart
BLOCK = 2**20  # tokens or chunks that are handled at once
LAYOUT = 1  # of the cached files
CHUNK = np.dtype([("end", "<i8"), ("hash", "<i8")])


class Chunks:
    """The chunks of a corpus. They are found once, kept in the user's cache, and mapped."""

    def __init__(self, corpus: Corpus, tokenizer: Tokenizer) -> None:
        self.tokens = corpus.tokens
        self.end_token = tokenizer.end
        self.least_passage = LEAST_PASSAGE // _token_bytes(tokenizer)
        key = [LAYOUT, corpus.fingerprint, tokenizer.vocabulary, tokenizer.end]
        path = cached_file("tokens", key, ".chunks", lambda draft: _write(corpus.tokens, tokenizer, draft))
        table = np.memmap(path, CHUNK, "r")
        self.ends, self.hashes = table["end"], table["hash"]

    def mark(self, span: range) -> Record:
        """The record of the chunks that end in a span of tokens. One in 2**thinning is kept, chosen by its hash."""
        first, end = self._ending_in(span)
        thinning = (max(0, end - first - 1) // MOST_HASHES).bit_length()
        sample = self._select(first, end, lambda hashes: _is_sampled(hashes, thinning))
        return {"hashes": sample, "thinning": np.array([thinning]), "tokens": np.array([len(span)])}

    def repeats(self, span: range, earlier: range) -> list[range]:
        """The passages of `span` that the `earlier` span of this corpus has too. No chunk is passed over."""
        first, end = self._ending_in(span)
        end = min(end + 1, len(self.ends))  # with the chunk that the span ends in
        wanted = pd.Index(pd.unique(self.hashes[first:end]))
        common = self._select(*self._ending_in(earlier), lambda hashes: wanted.get_indexer(hashes) >= 0)
        least = min(self.least_passage, len(span) // 2 + 1)
        return self._passages(first, end, common, 0, least)

    def find(self, span: range, record: Record) -> list[range]:
        """The passages in and around `span` that a record covers."""
        thinning = int(record["thinning"][0])
        first, end = self._ending_in(span)
        margin = 64 << thinning  # chunks, since a passage may reach only a little way into the span
        least = min(self.least_passage, int(record["tokens"][0]) // 2 + 1)
        first = max(0, first - margin)
        end = min(end + margin, len(self.ends))
        return self._passages(first, end, record["hashes"], thinning, least)

    def _passages(self, first: int, end: int, known: np.ndarray, thinning: int, least: int) -> list[range]:
        """The seen passages among chunks [first, end), as spans of tokens."""
        hashes = np.array(self.hashes[first:end])
        ends = np.array(self.ends[first:end])
        starts = np.append(self.ends[first - 1] if first else 0, ends[:-1])
        sampled = np.flatnonzero(_is_sampled(hashes, thinning))
        is_known = np.isin(hashes[sampled], known)
        sizes = (ends - starts)[sampled]

        # Runs of sampled chunks that are all known, as [begin, stop) among the sampled.
        begins, stops = np.flatnonzero(np.diff(is_known, prepend=False, append=False)).reshape(-1, 2).T
        total = np.append(0, sizes.cumsum())
        is_long = total[stops] - total[begins] >= least
        begins = begins[is_long]
        stops = stops[is_long]
        if thinning:
            stops[:-1] = np.where(begins[1:] - stops[:-1] < LEAST_GAP, begins[1:], stops[:-1])
            is_outside = ~_covered(len(sampled), begins, stops)
            if sizes[is_outside & is_known].sum() > MOST_SEEN_SHARE * sizes[is_outside].sum():
                return [range(starts[0], ends[-1])]

        # A passage begins and ends somewhere in the unknown chunks around it, so those go with it.
        lows = np.append(starts[0], starts[sampled])[begins]
        highs = np.append(ends[sampled], ends[-1])[stops]
        is_chunk_known = np.zeros(len(ends), bool)
        is_chunk_known[sampled[is_known]] = True
        return [*map(range, lows.tolist(), highs.tolist()), *self._documents(starts, ends, is_chunk_known)]

    def _documents(self, starts: np.ndarray, ends: np.ndarray, is_known: np.ndarray) -> list[range]:
        """The documents, however short, all of whose chunks are known."""
        if self.end_token is None:
            return []
        opening = np.flatnonzero((starts == 0) | (self.tokens[starts - 1] == self.end_token))
        closing = np.flatnonzero(self.tokens[ends - 1] == self.end_token)
        opening = opening[opening <= closing.max(initial=-1)]
        closing = closing[closing.searchsorted(opening)]
        unknown = np.append(0, (~is_known).cumsum())
        is_seen = unknown[closing + 1] == unknown[opening]
        return [*map(range, starts[opening[is_seen]].tolist(), ends[closing[is_seen]].tolist())]

    def _ending_in(self, span: range) -> tuple[int, int]:
        # numpy would copy the mapped column to search it.
        return bisect_right(self.ends, span.start), bisect_right(self.ends, span.stop)

    def _select(self, first: int, end: int, keep: Callable[[np.ndarray], np.ndarray]) -> np.ndarray:
        """The different hashes among chunks [first, end) that `keep` picks, in order."""
        blocks = (np.array(self.hashes[at : min(at + BLOCK, end)]) for at in range(first, end, BLOCK))
        return np.unique(np.concatenate([np.empty(0, np.int64), *(np.unique(each[keep(each)]) for each in blocks)]))


def without(span: range, passages: list[range]) -> list[range]:
    """What is left of a span, in order."""
    kept = []
    start = span.start
    for passage in sorted(passages, key=lambda each: each.start):
        kept.append(range(start, min(passage.start, span.stop)))
        start = max(start, passage.stop)
    return [each for each in [*kept, range(start, span.stop)] if each]


def _write(tokens: np.ndarray, tokenizer: Tokenizer, path: Path) -> None:
    with path.open("wb") as file:
        for table in _tables(tokens, tokenizer):
            file.write(table.tobytes())


def _tables(tokens: np.ndarray, tokenizer: Tokenizer) -> Iterator[np.ndarray]:
    codes = splitmix(np.arange(tokenizer.vocabulary))
    ends_line = np.array(["\n" in tokenizer.decode([token]) for token in range(tokenizer.vocabulary)])
    if tokenizer.end is not None:
        ends_line[tokenizer.end] = True
    start = 0
    while start < len(tokens):
        block = np.array(tokens[start : start + BLOCK])
        block_codes = codes[block]
        ends = _cuts(block, block_codes, ends_line, tokenizer)
        if start + BLOCK >= len(tokens) or not len(ends):
            ends = np.union1d(ends, [len(block)])
        table = np.empty(len(ends), CHUNK)
        table["end"] = start + ends
        table["hash"] = _hashes(block_codes[: ends[-1]], np.append(0, ends[:-1]))
        yield table
        start += int(ends[-1])


def _cuts(tokens: np.ndarray, codes: np.ndarray, ends_line: np.ndarray, tokenizer: Tokenizer) -> np.ndarray:
    """The places behind which a chunk ends: those of documents and lines, and some inside long lines."""
    token_bytes = _token_bytes(tokenizer)
    is_line_end = ends_line[tokens]
    line_starts = np.append(0, np.flatnonzero(is_line_end) + 1)
    sums = codes.cumsum()
    is_candidate = is_line_end.copy()
    context = sums[CUT_CONTEXT:] - sums[:-CUT_CONTEXT]
    is_candidate[CUT_CONTEXT:] |= context < np.uint64(2**64 // (MEAN_CHUNK // token_bytes))
    cuts = np.flatnonzero(is_candidate) + 1
    into_line = cuts - line_starts[line_starts.searchsorted(cuts) - 1]
    return cuts[(into_line >= LEAST_LINE // token_bytes) | (tokens[cuts - 1] == tokenizer.end)]


def _hashes(codes: np.ndarray, starts: np.ndarray) -> np.ndarray:
    """For each chunk, a hash of its pairs of neighbouring tokens."""
    pairs = codes * (np.roll(codes, 1) >> np.uint64(1) | np.uint64(1))
    pairs[starts] = codes[starts]
    return splitmix(np.add.reduceat(pairs, starts)) >> np.uint64(64 - HASH_BITS)


def _is_sampled(hashes: np.ndarray, thinning: int) -> np.ndarray:
    return hashes & ((1 << thinning) - 1) == 0


def _covered(count: int, begins: np.ndarray, stops: np.ndarray) -> np.ndarray:
    edges = np.bincount(begins, minlength=count + 1) - np.bincount(stops, minlength=count + 1)
    return edges.cumsum()[:count] > 0


def _token_bytes(tokenizer: Tokenizer) -> int:
    return 1 if isinstance(tokenizer, Bytes) else 4
