"""One-to-one matching of the greatest total weight, on a sparse list of edges.

Most edges are settled by comparing them with their rivals, and the rest form groups small enough to search. Only
a tie or a large group needs the Hungarian method, so SciPy, which is slow to import, is often never loaded.
"""

import math
from collections import defaultdict
from collections.abc import Iterator, Sequence

import numpy as np

from polyp_metrics.matching.overlaps import Overlaps, frame_rows, run_starts

TIE = 1e-13
"""Matchings whose totals are closer than this share of the largest weight are left to `match_whole_frame`."""
MOST_SEARCHED = 2_000
_MOST_STATES = 64
_MOST_ROUNDS = 20
_EDGES_AT_ONCE = 50_000  # Small enough to stay in the processor's cache.

Edge = tuple[int, int, int, float]
"""The edge's number, its row, its column and its weight."""


def match_frames(
    truth_frames: np.ndarray, predicted_frames: np.ndarray, edges: Overlaps, weights: np.ndarray
) -> np.ndarray:
    """Mark the edges that the best matching of each frame uses."""
    margin = TIE * weights.max(initial=1)
    frames, chosen, parts = truth_frames[edges.truth], np.zeros(len(weights), bool), [np.zeros(0, np.intp)]
    cuts = [*dict.fromkeys(frames.searchsorted(frames[::_EDGES_AT_ONCE]).tolist()), len(frames)]
    for part in map(slice, cuts, cuts[1:]):
        rows, columns = (side[part] - side[part].min() for side in (edges.truth, edges.predicted))
        chosen[part], still_open = settle_by_dominance(rows, columns, weights[part], margin)
        parts.append(still_open + part.start)
    open_edges = np.concatenate(parts)
    for group in np.split(open_edges, run_starts(frames[open_edges]))[1:]:
        best = _search_few(group, edges.truth, edges.predicted, weights, margin)
        if best is None:
            frame = int(frames[group[0]])
            span = frame_rows(frames, frame)
            chosen[span] = match_whole_frame(truth_frames, predicted_frames, frame, edges, span, weights[span])
        else:
            chosen[best] = True
    return chosen


def best_total(rows: np.ndarray, columns: np.ndarray, weights: np.ndarray) -> int:
    """The greatest total of whole-number `weights` that a matching reaches."""
    chosen, open_edges = settle_by_dominance(rows, columns, weights.astype(np.float64), 0)
    total = int(weights[chosen].sum())
    if (rest := _search_few(open_edges, rows, columns, weights, 0)) is not None:
        return total + int(weights[rest].sum())
    from scipy.sparse import csr_array
    from scipy.sparse.csgraph import min_weight_full_bipartite_matching

    rows, columns = (np.unique(side[open_edges], return_inverse=True)[1] for side in (rows, columns))
    # The solver matches every row, so each gets a spare column. It takes 0 for no edge, so each weight gains 1.
    spare = np.arange(rows.max() + 1)
    positions = np.hstack([[rows, columns], [spare, columns.max() + 1 + spare]], dtype=np.int32)
    graph = csr_array((np.concatenate([weights[open_edges] + 1.0, np.ones(len(spare))]), tuple(positions)))
    return total + round(graph[min_weight_full_bipartite_matching(graph, maximize=True)].sum()) - len(spare)


def settle_by_dominance(
    rows: np.ndarray, columns: np.ndarray, weights: np.ndarray, margin: float
) -> tuple[np.ndarray, np.ndarray]:
    """Mark the edges that must be in a best matching, and list those that are still open.

    Taking an edge displaces at most one edge in its row and one in its column. It is therefore certain if it outweighs
    the heaviest rival in its row and the heaviest in its column together.
    """
    chosen = np.zeros(len(weights), bool)
    open_edges = np.arange(len(weights))
    for _ in range(_MOST_ROUNDS):
        if not len(open_edges):
            break
        leads_row, row_rival = _leaders(rows, weights)
        leads_column, column_rival = _leaders(columns, weights)
        certain = leads_row & leads_column & (weights >= row_rival + column_rival + margin)
        if not certain.any():
            break
        chosen[open_edges[certain]] = True
        free = np.flatnonzero(~(_shares(rows, certain) | _shares(columns, certain)))
        open_edges, rows, columns, weights = open_edges[free], rows[free], columns[free], weights[free]
    return chosen, open_edges


def edge_list(numbers: np.ndarray, rows: np.ndarray, columns: np.ndarray, weights: np.ndarray) -> list[Edge]:
    parts = (numbers, rows[numbers], columns[numbers], weights[numbers])
    return list(zip(*(part.tolist() for part in parts), strict=True))


def search_matching(edges: Sequence[Edge], margin: float) -> list[int] | None:
    """The edge numbers of the best matching. None if it leads by less than `margin`, or is too costly to search for."""
    if len(edges) > MOST_SEARCHED:
        return None
    chosen: list[int] = []
    for rows in _connected_rows(edges):
        if (found := _best_two(rows)) is None or found[0] - found[1] < margin:
            return None
        chosen += found[2]
    return chosen


def match_whole_frame(
    truth_frames: np.ndarray,
    predicted_frames: np.ndarray,
    frame: int,
    edges: Overlaps,
    span: slice,
    weights: np.ndarray,
) -> np.ndarray:
    """Mark the matched edges among `span`, which holds all of one frame's.

    How SciPy breaks a tie depends on every row and column, so it gets the matrix that TrackEval would give it: all of
    the frame's objects, in file order.
    """
    from scipy.optimize import linear_sum_assignment

    truth, predicted = frame_rows(truth_frames, frame), frame_rows(predicted_frames, frame)
    rows, columns = edges.truth[span] - truth.start, edges.predicted[span] - predicted.start
    matrix = np.zeros((truth.stop - truth.start, predicted.stop - predicted.start))
    matrix[rows, columns] = weights
    partner = np.full(len(matrix), -1)
    matched_rows, matched_columns = linear_sum_assignment(-matrix)
    partner[matched_rows] = matched_columns
    return partner[rows] == columns


def _search_few(
    numbers: np.ndarray, rows: np.ndarray, columns: np.ndarray, weights: np.ndarray, margin: float
) -> list[int] | None:
    """`search_matching`, without first making Python objects of more edges than it would search."""
    return None if len(numbers) > MOST_SEARCHED else search_matching(edge_list(numbers, rows, columns, weights), margin)


def _connected_rows(edges: Sequence[Edge]) -> Iterator[list[list[Edge]]]:
    """Each connected group as a list of rows, neighbours close together, and each row as a list of its edges."""
    by_row, by_column = defaultdict(list), defaultdict(list)
    for edge in edges:
        by_row[edge[1]].append(edge)
        by_column[edge[2]].append(edge[1])
    while by_row:
        group = [by_row.popitem()[1]]
        for row in group:  # The group grows as it is walked.
            for _, _, column, _ in row:
                group += [by_row.pop(other) for other in by_column.pop(column, ()) if other in by_row]
        yield group


def _best_two(rows: Sequence[Sequence[Edge]]) -> tuple[float, float, tuple[int, ...]] | None:
    """The best total, the next best, and the edges of the best.

    Rows choose in turn. Partial matchings that have taken the same of the columns still wanted share their future, so
    only the best two of them are kept.
    """
    if len(rows) == 1 or all(len(row) == 1 for row in rows):  # The edges all share one object, so only one is taken.
        *_, runner_up, winner = [(0.0, -1), *sorted((edge[3], edge[0]) for row in rows for edge in row)]
        return winner[0], runner_up[0], (winner[1],)
    last_wanted = {column: turn for turn, row in enumerate(rows) for _, _, column, _ in row}
    states: dict[frozenset[int], tuple[float, float, tuple[int, ...]]] = {frozenset(): (0.0, -math.inf, ())}
    for turn, row in enumerate(rows):
        finished = {column for _, _, column, _ in row if last_wanted[column] == turn}
        before, states = states, {}
        for taken, (best, second, numbers) in before.items():
            moves = [(taken | {c}, weight, (*numbers, number)) for number, _, c, weight in row if c not in taken]
            for columns, weight, used in [(taken, 0.0, numbers), *moves]:
                top, below, leader = states.get(columns - finished, (-math.inf, -math.inf, ()))
                if best + weight > top:
                    states[columns - finished] = (best + weight, max(top, second + weight), used)
                else:
                    states[columns - finished] = (top, max(below, best + weight), leader)
        if len(states) > _MOST_STATES:
            return None
    return states[frozenset()]


def _leaders(nodes: np.ndarray, weights: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """Mark one heaviest edge at each node, and give every edge the second heaviest weight at its node."""
    heaviest, second = np.zeros((2, nodes.max() + 1))
    np.maximum.at(heaviest, nodes, weights)
    contenders = np.flatnonzero(weights == heaviest[nodes])
    leader = np.full(len(heaviest), -1)
    leader[nodes[contenders]] = contenders
    leads = leader[nodes] == np.arange(len(nodes))
    np.maximum.at(second, nodes, np.where(leads, 0.0, weights))
    return leads, second[nodes]


def _shares(nodes: np.ndarray, marked: np.ndarray) -> np.ndarray:
    """Mark the edges that share their node with a marked edge."""
    taken = np.zeros(nodes.max() + 1, bool)
    taken[nodes[marked]] = True
    return taken[nodes]
