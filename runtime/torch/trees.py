"""Making the results' types known to torch, so that its transforms and `torch.export` can take them apart."""

from functools import cache
from typing import Any, TypeVar

from torch.utils import _pytree as pytree

from dslc.runtime.model.solution import Solution, from_parts, present_parts

Kind = TypeVar("Kind", bound=type)


def exportable(kind: Kind, names: tuple[str, ...] = ()) -> Kind:
    """Give a named tuple the name that `torch.export.save` writes for it, the same in any process."""
    _register(kind, names or kind._fields)  # type: ignore[attr-defined]
    return kind


@cache
def _register(kind: type, names: tuple[str, ...]) -> None:
    pytree._register_namedtuple(kind, serialized_type_name=f"{kind.__module__}.{kind.__name__}{names}")


def _flatten(solution: Solution) -> tuple[list[Any], list[str]]:
    parts = present_parts(solution)
    return list(parts.values()), list(parts)


def _flatten_with_keys(solution: Solution) -> tuple[list[tuple[Any, Any]], list[str]]:
    parts = present_parts(solution)
    return [(pytree.GetAttrKey(name), part) for name, part in parts.items()], list(parts)


pytree.register_pytree_node(
    Solution,
    _flatten,
    lambda parts, names: from_parts(names, parts),
    serialized_type_name="dslc.Solution",
    flatten_with_keys_fn=_flatten_with_keys,
)
