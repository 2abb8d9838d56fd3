"""Steps of a minimum degree ordering, on the quotient graph.

A node is a variable until it is eliminated. It then becomes an element, which stands for the clique that
its elimination leaves, so the fill is never written out. A variable lists the variables and elements next
to it, and an element lists its variables. Lists drop the nodes that are gone when they are next read.

Degrees are upper bounds, as in approximate minimum degree. The pivot has the least fill, as estimated from
its degree and its last clique. Pivots are taken from one bucket of scores until it is empty, as in multiple
elimination, so that one side of a bipartite graph is finished before the other is begun.
"""

import math
from dataclasses import dataclass, replace
from typing import Self

import numpy as np

from dslc.runtime.simd.kernels import kernel
from dslc.runtime.simd.memory import Block, Index, Numbers, index

# How many unknowns are eliminated, how much of `lists` is used, the lowest bucket and the one being emptied.
ELIMINATED, USED, LOWEST, CURRENT = range(4)
# The share of a clique's edges that is taken off the fill. All of them would favour growing one large clique.
CLIQUE_CREDIT = 0.75
FINENESS = 4  # buckets for each unit of degree


@dataclass(frozen=True)
class Quotient(Block):
    progress: Index
    order: Index
    counts: Index  # of the entries in each column of the factor

    lists: Index
    starts: Index
    lengths: Index
    weights: Index  # how many unknowns a variable stands for. It is 0 for any other node.
    sizes: Index  # the weight of an element's variables. It is 0 for any other node.
    members: Index  # links a variable's unknowns in a ring

    visits: Index  # the last pivot that reached each node
    outside: Index  # the weight of what a node lists outside that pivot's clique
    tags: Numbers  # random integers, whose sum over a list is its fingerprint
    fingerprints: Numbers
    table: Index  # a hash table of variables, by fingerprint

    before: Index  # the queue has a ring for each bucket, whose head is a place past the nodes
    after: Index

    @classmethod
    def of(cls, starts: Index, neighbours: Index) -> Self:
        """Each node must be among its own neighbours."""
        nodes, lengths = len(starts) - 1, np.diff(starts)
        places = np.arange((FINENESS + 1) * nodes + 1, dtype=np.int32)
        return cls(
            progress=index([0, len(neighbours), 0, 0]),
            order=np.empty_like(lengths),
            counts=np.empty_like(lengths),
            lists=neighbours,  # `with_room` copies it
            starts=starts[:-1].copy(),
            lengths=lengths,
            weights=np.ones_like(lengths),
            sizes=np.zeros_like(lengths),
            members=places[:nodes].copy(),
            visits=np.full_like(lengths, -1),
            outside=lengths - 1,
            tags=np.floor(np.random.default_rng(0).random(nodes) * 2.0**40),
            fingerprints=np.empty(nodes),
            table=np.empty(2 * nodes, np.int32),
            before=places,
            after=places.copy(),
        )

    def with_room(self, entries: int) -> Self:
        """For new lists with so many entries in all."""
        used = int(self.progress[USED])
        if used + entries <= len(self.lists):
            return self
        lists = np.empty(2 * used + entries, np.int32)
        lists[:used] = self.lists[:used]
        return replace(self, lists=lists)


def eliminate(q: Quotient, stride: int) -> int:
    """Go on until `stride` entries of lists have been read. Returns how many unknowns are eliminated.

    The new lists take no more entries than that, and one for each node.
    """
    nodes, progress = len(q.weights), q.progress
    if progress[ELIMINATED] == 0:
        for variable in range(nodes):
            _enqueue(q, variable, 0)
    while stride > 0 and progress[ELIMINATED] < nodes:
        if q.after[nodes + progress[CURRENT]] >= nodes:
            while q.after[nodes + progress[LOWEST]] >= nodes:
                progress[LOWEST] += 1
            progress[CURRENT] = progress[LOWEST]
        pivot = q.after[nodes + progress[CURRENT]]
        _form_element(q, pivot)
        first, last = q.starts[pivot], progress[USED]
        for e in range(first, last):
            stride -= q.lengths[q.lists[e]]
            _measure_overlaps(q, pivot, q.lists[e])
        for e in range(first, last):
            _prune(q, pivot, q.lists[e])
        _merge_twins(q, first, last)
        for e in range(first, last):
            if q.weights[q.lists[e]] > 0:
                _enqueue(q, q.lists[e], q.sizes[pivot] - q.weights[q.lists[e]])
    return progress[ELIMINATED]


@kernel
def _form_element(q: Quotient, pivot: int) -> None:
    """List the pivot's clique, and take it out of the queue. The pivot's elements are absorbed."""
    lists, end = q.lists, q.progress[USED]
    weight, size = q.weights[pivot], 0
    q.weights[pivot] = 0
    _dequeue(q, pivot)
    for e in range(q.starts[pivot], q.starts[pivot] + q.lengths[pivot]):
        node, first, length = lists[e], e, 1
        if q.sizes[node] > 0:
            first, length = q.starts[node], q.lengths[node]
            q.sizes[node] = 0
        for i in range(first, first + length):
            variable = lists[i]
            if q.weights[variable] > 0 and q.visits[variable] != pivot:
                q.visits[variable] = pivot
                _dequeue(q, variable)
                lists[end] = variable
                end += 1
                size += q.weights[variable]
    q.starts[pivot], q.lengths[pivot] = q.progress[USED], end - q.progress[USED]
    q.progress[USED] = end
    q.sizes[pivot] = size
    _record(q, pivot, weight, size)


@kernel
def _record(q: Quotient, variable: int, weight: int, degree: int) -> None:
    """Put a variable's unknowns next in the order."""
    done = q.progress[ELIMINATED]
    for i in range(weight):
        q.order[done + i] = variable
        q.counts[done + i] = degree + weight - 1 - i
        variable = q.members[variable]
    q.progress[ELIMINATED] = done + weight


@kernel
def _measure_overlaps(q: Quotient, pivot: int, variable: int) -> None:
    """Take a variable of the clique off what each of its elements has outside the clique."""
    for e in range(q.starts[variable], q.starts[variable] + q.lengths[variable]):
        element = q.lists[e]
        if q.sizes[element] > 0:
            if q.visits[element] != pivot:
                q.visits[element] = pivot
                q.outside[element] = q.sizes[element]
            q.outside[element] -= q.weights[variable]


@kernel
def _prune(q: Quotient, pivot: int, variable: int) -> None:
    """List the new element in place of the nodes that it covers. If it covers all, the variable goes too."""
    first = end = q.starts[variable]
    outside, fingerprint = 0, 0.0
    for e in range(first, first + q.lengths[variable]):
        node = q.lists[e]
        beyond = q.weights[node] if q.visits[node] != pivot else 0
        if q.sizes[node] > 0:
            beyond = q.outside[node]
        if beyond > 0 and node != pivot:
            q.lists[end] = node
            end += 1
            outside += beyond
            fingerprint += q.tags[node]
    q.lists[end] = pivot
    q.lengths[variable] = end + 1 - first
    q.outside[variable] = min(outside, len(q.weights))
    q.fingerprints[variable] = fingerprint
    if outside == 0:
        q.sizes[pivot] -= q.weights[variable]
        _record(q, variable, q.weights[variable], q.sizes[pivot])
        q.weights[variable] = 0


@kernel
def _merge_twins(q: Quotient, first: int, last: int) -> None:
    """Variables of the clique with the same neighbours become one."""
    slots = 2 * (last - first)
    for slot in range(slots):
        q.table[slot] = -1
    for e in range(first, last):
        variable = q.lists[e]
        if q.weights[variable] == 0:
            continue
        slot = int(q.fingerprints[variable]) % slots
        while q.table[slot] >= 0 and q.fingerprints[q.table[slot]] != q.fingerprints[variable]:
            slot = (slot + 1) % slots
        twin = q.table[slot]
        if twin < 0:
            q.table[slot] = variable
        else:
            q.weights[twin] += q.weights[variable]
            q.weights[variable] = 0
            q.members[twin], q.members[variable] = q.members[variable], q.members[twin]


@kernel
def _enqueue(q: Quotient, variable: int, joined: int) -> None:
    """Queue a variable, `joined` of whose neighbours form a clique already."""
    nodes, weight = len(q.weights), q.weights[variable]
    degree = min(joined + q.outside[variable], nodes - q.progress[ELIMINATED] - weight)
    fill = degree * (degree - 1) - CLIQUE_CREDIT * joined * (joined - 1)
    bucket = int(FINENESS * math.sqrt(max(fill, 0.0)))
    head = nodes + bucket
    q.before[variable], q.after[variable] = head, q.after[head]
    q.before[q.after[head]] = variable
    q.after[head] = variable
    q.progress[LOWEST] = min(q.progress[LOWEST], bucket)


@kernel
def _dequeue(q: Quotient, variable: int) -> None:
    q.after[q.before[variable]] = q.after[variable]
    q.before[q.after[variable]] = q.before[variable]
