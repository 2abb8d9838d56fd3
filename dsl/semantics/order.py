"""`prev`, `next` and `ord`: where a label stands in an ordered set."""

from dslc.data.domain import Columns, Domain, show_row
from dslc.dsl.semantics.arrays import Array, Value
from dslc.mistakes import SourceError


def step(function: str, label: Columns, members: Domain) -> Value:
    """The label before or after each one, or its position."""
    at = members.find(label) if len(label) == members.arity else None
    if at is None or (at < 0).any():
        row = 0 if at is None else at.argmin()
        raise SourceError(f"{show_row(label, row)} is not in {members.title}", members.advice(label[0][row]))
    if function == "ord":
        return Array.column(at)
    end, side, shift = (0, "before", -1) if function == "prev" else (members.size - 1, "after", 1)
    if (at == end).any():
        last = show_row(members.columns, end)
        cause = f"{members.title} has nothing {side} {last}"
        raise SourceError(cause, "leave that case out with `if`, or give it a value with `else`")
    parts = tuple(map(Array.column, members.take(at + shift).columns))
    return parts if len(parts) > 1 else parts[0]
