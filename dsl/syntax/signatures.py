"""The names that every model knows, and how each function is called."""

from math import inf

from dslc.dsl.syntax import tree as s
from dslc.mistakes import SourceError, did_you_mean, plural

CONSTANTS = {"inf": inf, "True": True, "False": False}
ELEMENTWISE = ("abs", "pos", "neg", "log", "exp", "entr", "sqrt")  # named as in CVXPY
ROUNDING = ("floor", "ceil")  # named as in NumPy
ORDERING = ("prev", "next", "ord")
REDUCTIONS = ("sum", "min", "max", "norm1", "norm_inf", "sum_squares", "logsumexp")

# For each function, the names of its arguments and how many of them are required.
SIGNATURES: dict[str, tuple[tuple[str, ...], int]] = {
    **dict.fromkeys([*ELEMENTWISE, *ROUNDING, "len"], (("x",), 1)),
    **dict.fromkeys([*REDUCTIONS, "cumsum"], (("x", "axis"), 1)),
    **dict.fromkeys(ORDERING, (("label", "set"), 1)),
    "norm": (("x", "p", "axis"), 1),
    "huber": (("x", "M"), 1),
    "quad_form": (("x", "P"), 2),
    "range": (("start", "stop", "step"), 1),
}
FOREIGN = {
    "maximum": "write `max(a, b)`",
    "minimum": "write `min(a, b)`",
    "norm2": "write `norm`",
    "pnorm": "write `norm(x, p)`",
    "log_sum_exp": "write `logsumexp`",
    "square": "write `x ** 2`",
    "dot": "write `a @ b`",
    "mean": "write `sum(x) / len(x)`",
    "ln": "write `log`",
    "first": "write `S[0]`",
    "last": "write `S[-1]`",
    "card": "write `len`",
}


def is_elementwise_extreme(call: s.Call) -> bool:
    return call.function in ("min", "max") and len(call.arguments) > 1


def arguments_by_name(call: s.Call) -> dict[str, s.Node]:
    given = dict(zip(SIGNATURES[call.function][0], call.arguments))
    return given | {keyword.name: keyword.value for keyword in call.keywords}


def check_call(call: s.Call, indexable: bool) -> None:
    """Check a call's name and arguments. `indexable` says that a declaration has the same name."""
    name = call.function
    if name not in SIGNATURES:
        remedy = f"index with square brackets: `{name}[...]`" if indexable else FOREIGN.get(name)
        remedy = remedy or did_you_mean(name, SIGNATURES) or "to multiply, write `*`"
        raise SourceError(f"`{name}` is not a function", remedy)
    if is_elementwise_extreme(call) and not call.keywords:
        return
    names, required = SIGNATURES[name]
    given = [*names[: len(call.arguments)], *(keyword.name for keyword in call.keywords)]
    usage = f"write `{name}({', '.join(names[:required])})`"
    usage += f" or `{name}({', '.join(names)})`" if required < len(names) else ""
    for keyword in call.keywords:
        if keyword.name not in names[required:] or given.count(keyword.name) > 1 or name == "range":
            raise SourceError(f"`{name}` cannot take `{keyword.name}=` here", usage, keyword.span)
    if not required <= len(call.arguments) <= len(names):
        raise SourceError(f"`{name}` cannot take {plural(len(call.arguments), 'argument')}", usage)
