"""What a saved file calls each record and each field, and how a file of an earlier version is updated.

The names here are the file format. They stay as they are when a class or an attribute is renamed.
To add a field, name it in `LAYOUTS`, raise `VERSION`, and add a migration that fills it in.
"""

from collections.abc import Callable
from dataclasses import asdict, dataclass
from typing import Any

from numpy.typing import NDArray

from dslc import program


@dataclass(frozen=True)
class Saved:
    """All that a file holds."""

    program: program.Program
    target: str
    options: dict[str, Any]
    training: bool
    weights: dict[str, NDArray[Any]]
    policy: dict[str, Any] | None = None  # what `runtime/learning/storage.py` adds to a policy's layer


class Record(dict[str, Any]):
    """An object as a file holds it: a tag, and its fields under the file's names for them."""

    def __init__(self, tag: str, /, **fields: Any) -> None:
        super().__init__(fields)
        self.tag = tag


class Layout:
    """The class that a tag stands for. A field whose attribute has another name is given as a keyword."""

    def __init__(self, kind: type, fields: str, /, **renamed: str) -> None:
        self.kind = kind
        self.attributes = {name: name for name in fields.split()} | renamed


VERSION = 2

LAYOUTS = {
    "Saved": Layout(Saved, "program target options training weights policy"),
    "Program": Layout(
        program.Program,
        "name parameters variables constraints outputs bare maximise "
        "graph inputs objective conditions form primal dual geometric stated",
    ),
    "Parameter": Layout(
        program.Parameter, "name shape labels default lower upper integer structure constrains fill sets"
    ),
    "Variable": Layout(program.Variable, "name shape labels"),
    "Constraint": Layout(program.Constraint, "name shape equality labels conic slack is_limit"),
    "Stated": Layout(program.Stated, "form primal owners functions bound_duals"),
    "Node": Layout(program.Node, "operation shape arguments options data"),
    "Condition": Layout(program.Condition, "node requirement text"),
    "Form": Layout(program.Form, "offset c Q terms A b bounds integer slacks cones"),
    "Cones": Layout(program.Cones, "kinds sizes powers"),
    "Matrix": Layout(program.Matrix, "rows columns values"),
    "Terms": Layout(program.Terms, "columns curves powers weights shifts"),
    "Bounds": Layout(program.Bounds, "columns signs limits"),
}


def _to_version_2(saved: Record) -> None:
    saved["policy"] = None
    record = saved["program"]
    record["geometric"] = False
    record["stated"] = None
    record["form"]["cones"] = Record("Cones", **asdict(program.NO_CONES))
    limits = {f"{variable['name']}.{side}" for variable in record["variables"] for side in ("lower", "upper")}
    for constraint in record["constraints"]:
        constraint["is_limit"] = constraint["name"] in limits
        constraint["conic"] = False
        constraint["slack"] = None
    for parameter in record["parameters"]:
        parameter["fill"] = None
        parameter["sets"] = ()


# For each earlier version, the function that changes its "Saved" record, in place, into the next version's.
MIGRATIONS: dict[int, Callable[[Record], None]] = {1: _to_version_2}


def migrate(saved: Record, version: int) -> None:
    """Bring the record of a file of this version up to `VERSION`."""
    for step in range(version, VERSION):
        MIGRATIONS[step](saved)
