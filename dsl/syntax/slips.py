"""Slips in the use of indices that leave a valid model, but not the one that was meant."""

from collections.abc import Iterator, Mapping
from itertools import combinations

from dslc.dsl.syntax import tree as s
from dslc.mistakes import SourceError


def check_indices_are_used(node: s.Constraint) -> None:
    """A `for` whose index is never used repeats one constraint, where each was meant to differ."""
    used = frozenset().union(
        *(n.names for n in (node.body, *node.conditions, *(f.source for f in node.loops)))
    )
    for loop in node.loops:
        names = [target.text for target in loop.targets if target.text != "_"]
        if names and used.isdisjoint(names):
            cause = f"this constraint never uses `{names[0]}`, so it is the same for each"
            raise SourceError(cause, "use it as a subscript, or leave this `for` out", loop.span)


def check_subscript_order(statement: s.Node, declared: Mapping[str, s.Declaration]) -> None:
    """Refuse `x[t, p]` for `x[P, T]`, unless `x[p, t]` stands in the same statement."""
    uses = list(_subscripted(statement))
    written = {(name, tuple(sets)) for name, sets, _ in uses}
    for name, sets, node in uses:
        axes = [axis.source.span.text for axis in declared[name].axes] if name in declared else []
        if len(axes) != len(sets) or (name, tuple(axes)) in written:
            continue
        for a, b in combinations(range(len(axes)), 2):
            if axes[a] != axes[b] and (sets[a], sets[b]) == (axes[b], axes[a]):
                parts = [subscript.span.text for subscript in node.subscripts]
                parts[a], parts[b] = parts[b], parts[a]
                cause = f"the subscripts look swapped: `{name}` is [{', '.join(axes)}]"
                raise SourceError(cause, f"write `{name}[{', '.join(parts)}]`", node.span)


def _subscripted(node: s.Node) -> Iterator[tuple[str, list[str], s.Index]]:
    """Each subscripted name, with the set that each subscript runs over, or "" if it is no plain index."""
    for inner, scope in s.walk(node):
        if isinstance(inner, s.Index) and isinstance(inner.base, s.Name):
            loops = [scope.get(part.text) if isinstance(part, s.Name) else None for part in inner.subscripts]
            yield (
                inner.base.text,
                [f.source.span.text if f and len(f.targets) == 1 else "" for f in loops],
                inner,
            )
