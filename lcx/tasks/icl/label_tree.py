"""Scoring labels of several tokens: a beginning that they share is read once, and those that cannot win are skipped."""

from collections import defaultdict
from collections.abc import Callable, Sequence

import numpy as np

from lcx.generation.model import Tokens

ROOT = 0
COMPLETE = -1
SMALL_TREE = 16
"""A tree with no more tokens to read than this is always read whole, in one pass."""
MARGIN = 1.0
"""A label within this many nats of the leader is read though it cannot win, since it bears on the leader's chance."""
NODES_IN_A_ROUND = 8  # for one query. Fewer would read fewer tokens, in more passes

Wanted = Sequence[tuple[int, int]]
"""Pairs of a query and a node. A node's ancestors come before it, in this list or an earlier one."""
Read = Callable[[Wanted], np.ndarray]
"""For each pair, the log-probabilities of the tree's `vocabulary` after that node, [pairs, vocabulary]."""


class LabelTree:
    """A trie of the labels' tokens. A node is a label's beginning, after which the model is asked for the next token.

    Attributes:
        nodes: The tokens of each node, sorted, so that `ROOT` has none and a node follows its ancestors.
        paths: For each label, the node before each of its tokens.
        vocabulary: The tokens that occur in any label.
    """

    def __init__(self, labels: Sequence[Tokens]) -> None:
        self.labels = labels
        self.nodes = sorted({tuple(label[:depth]) for label in labels for depth in range(len(label))})
        self.numbers = {node: number for number, node in enumerate(self.nodes)}
        self.paths = [[self.numbers[tuple(label[:depth])] for depth in range(len(label))] for label in labels]
        self.vocabulary = sorted({token for label in labels for token in label})
        columns = {token: column for column, token in enumerate(self.vocabulary)}
        edges = defaultdict(list)
        for label, (tokens, path) in enumerate(zip(labels, self.paths, strict=True)):
            for node, token, child in zip(path, tokens, [*path[1:], COMPLETE], strict=True):
                edges[node].append((label, columns[token], child))
        self._edges = [np.array(edges[node]).T for node in range(len(self.nodes))]

    @property
    def tokens_to_read(self) -> int:
        """Behind one query, if no label is skipped."""
        return len(self.nodes) - 1

    @property
    def is_small(self) -> bool:
        return self.tokens_to_read <= SMALL_TREE

    def lineage(self, node: int) -> list[int]:
        """The nodes from below the root down to this one."""
        tokens = self.nodes[node]
        return [self.numbers[tokens[: depth + 1]] for depth in range(len(tokens))]

    def log_probabilities(self, read: Read, queries: int, offsets: np.ndarray | None = None) -> np.ndarray:
        """Each label's log-probability, [queries, labels].

        A further token can only lower a label's probability, so that of its beginning bounds it from above. A label
        whose bound is below a whole label's probability cannot win, and is read no further. So the top label is
        exact, and the others' chances are estimates: the labels that are left at a node share its probability, less
        what the query's other nodes lose on average, at each token, to text that is no label.

        Args:
            read: Runs the model.
            queries: How many there are.
            offsets: What the caller will add to the result, [queries, labels]. The top label is then exact both with
                them and without. If None, no label is skipped.
        """
        bounds = np.zeros((queries, len(self.labels)))
        reached = np.full(bounds.shape, ROOT)
        lost = np.zeros(queries)
        nodes_read = np.zeros(queries)
        first = range(len(self.nodes)) if offsets is None else [ROOT]
        wanted = [(query, node) for query in range(queries) for node in first]
        while wanted:
            for (query, node), log_p in zip(wanted, read(wanted), strict=True):
                labels, columns, children = self._edges[node]
                bounds[query, labels] += log_p[columns]
                reached[query, labels] = children
                if node != ROOT:
                    lost[query] -= np.logaddexp.reduce(log_p[np.unique(columns)])
                    nodes_read[query] += 1
            if offsets is None:
                break
            wanted = [
                (query, node)
                for query, (bound, nodes) in enumerate(zip(bounds, reached, strict=True))
                for node in sorted({*_contenders(bound, nodes), *_contenders(bound + offsets[query], nodes)})
            ]
        sharing = np.array([edges.shape[1] for edges in self._edges])
        unread = np.array(list(map(len, self.labels))) - np.array(list(map(len, self.nodes)))[reached]
        lost_a_token = lost.clip(0) / nodes_read.clip(1)
        return bounds - np.where(reached == COMPLETE, 0, np.log(sharing[reached]) + lost_a_token[:, None] * unread)


def _contenders(bounds: np.ndarray, reached: np.ndarray) -> list[int]:
    """The nodes to read next for one query. Until a label is complete, that is only the most promising."""
    is_complete = reached == COMPLETE
    if not is_complete.any():
        return [int(reached[bounds.argmax()])]
    can_win = ~is_complete & (bounds >= bounds[is_complete].max() - MARGIN)
    best_first = reached[can_win][np.argsort(-bounds[can_win], kind="stable")]
    return list(dict.fromkeys(best_first.tolist()))[:NODES_IN_A_ROUND]
