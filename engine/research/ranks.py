"""Ranks along the rows of a table, as scores in (-1, 1).

A score is the share of the values that are lower, less the share that are higher. NaN is left out.
"""

import math

import numpy as np

from ..system.compiling import compiled


def sorting_order(values: np.ndarray) -> np.ndarray:
    """Of each row, with NaN last. NumPy sorts several times as fast without them."""
    return np.fmin(values, np.inf).argsort(axis=1)


def ranks_across(values: np.ndarray) -> np.ndarray:
    """Each value among all those of its row."""
    return paired_ranks(values, sorting_order(values), values)


def ranks_so_far(values: np.ndarray) -> np.ndarray:
    """Each value among those of its column, down to its own row."""
    rows = np.ascontiguousarray(values.T)
    return np.ascontiguousarray(_running_ranks(rows, sorting_order(rows)).T)


@compiled
def paired_ranks(values: np.ndarray, order: np.ndarray, partner: np.ndarray) -> np.ndarray:
    """As `ranks_across`, among the places where `partner` has a value too."""
    scores, kept = np.full(values.shape, np.nan), np.empty(values.shape[1], np.int64)
    for row in range(len(values)):
        line, count = values[row], 0
        for column in order[row]:
            if math.isnan(line[column]):
                break
            kept[count] = column
            count += not math.isnan(partner[row, column])
        start = 0
        while start < count:
            stop = start + 1
            while stop < count and line[kept[stop]] == line[kept[start]]:
                stop += 1
            for tied in range(start, stop):
                scores[row, kept[tied]] = (start - (count - stop)) / count
            start = stop
    return scores


@compiled
def _running_ranks(values: np.ndarray, order: np.ndarray) -> np.ndarray:
    """A Fenwick tree counts the earlier values below each level, in logarithmic time."""
    scores, width = np.full(values.shape, np.nan), values.shape[1]
    levels = np.empty(width, np.int32)
    tree, ties = np.empty(width + 1, np.int32), np.empty(width + 1, np.int32)
    for row in range(len(values)):
        line, top, last = values[row], 0, math.nan
        for column in order[row]:
            if math.isnan(line[column]):
                break
            top += line[column] != last
            levels[column], last = top, line[column]
        for level in range(top + 1):
            tree[level] = ties[level] = 0
        seen = 0
        for column in range(width):
            if math.isnan(line[column]):
                continue
            level, lower = levels[column], 0
            node = level - 1
            while node > 0:
                lower += tree[node]
                node &= node - 1
            higher = seen - lower - ties[level]
            seen += 1
            scores[row, column] = (lower - higher) / seen
            ties[level] += 1
            node = np.int64(level)
            while node <= top:
                tree[node] += 1
                node += node & -node
    return scores
