"""Imports point one way, and each heavy library has its place. Those inside functions count too."""

import ast
import graphlib
import tomllib
from pathlib import Path

import pytest

ROOT = Path(__file__).parents[1]

# A part may import only parts of earlier floors. A module belongs to the longest name that it starts with.
FLOORS = [
    ["status", "files"],
    ["errors"],
    ["program", "mistakes"],
    ["limits"],
    ["data"],
    ["runtime.simd"],
    ["runtime.linalg"],
    ["runtime.cones", "runtime.active_set"],
    ["runtime.ipm"],
    ["runtime.integer", "compiler"],
    ["runtime.model", "compiler.frontend", "compiler.canonical"],
    ["runtime.numpy", "compiler.presolve", "dsl"],
    ["runtime.torch", "runtime.jax"],
    ["runtime", "compiler.lower", "dsl.syntax"],
    ["compiler.export", "losses", "runtime.learning"],
    ["dsl.semantics", "dsl.solver_files"],
    ["sources"],
    ["front"],
    [""],
    ["cli", "compat"],
    ["__main__"],
]
FLOOR = {part: number for number, parts in enumerate(FLOORS) for part in parts}
HOMES = {
    "torch": (
        "runtime.torch",
        "runtime.simd.cuda",
        "compat",
        *(f"runtime.learning.{name}" for name in ("assessment", "descent", "judge", "networks", "training")),
    ),
    "jax": ("runtime.jax",),
    "numba": ("runtime.simd.codegen", "runtime.simd.cuda"),
    "llvmlite": ("runtime.simd",),
    "cvxpy": ("compiler.frontend", "dsl.semantics", "dsl.solver_files", "sources", "front", "compat"),
    "lark": ("dsl.syntax",),
    "sympy": ("dsl",),
}


def _name(path):
    return ".".join(
        part for part in path.relative_to(ROOT).with_suffix("").parts if part not in ("api", "__init__")
    )


MODULES = {_name(p): p for top in ("api", "compiler", "dsl", "runtime") for p in (ROOT / top).rglob("*.py")}


def _imports(path):
    for node in ast.walk(ast.parse(path.read_text(encoding="utf-8"))):
        if isinstance(node, ast.Import):
            yield from (alias.name for alias in node.names)
        elif isinstance(node, ast.ImportFrom):
            for alias in node.names:
                whole = f"{node.module}.{alias.name}"
                yield whole if whole.removeprefix("dslc.") in MODULES else node.module


IMPORTS = {name: set(_imports(path)) for name, path in MODULES.items()}
OWN = {
    name: {target.removeprefix("dslc").lstrip(".") for target in targets if target.split(".")[0] == "dslc"}
    for name, targets in IMPORTS.items()
}


def _within(module, part):
    return f"{module}.".startswith(f"{part}.")


def _part(module):
    return max((part for part in FLOOR if _within(module, part)), key=len)


def test_a_part_imports_only_from_lower_floors():
    upward = [
        (module, target)
        for module, targets in OWN.items()
        for target in targets
        if _part(target) != _part(module) and FLOOR[_part(target)] >= FLOOR[_part(module)]
    ]
    assert not upward


def test_no_modules_import_each_other_in_a_circle():
    assert len(list(graphlib.TopologicalSorter(OWN).static_order())) == len(MODULES)


def test_the_runtime_needs_neither_the_compiler_nor_the_language():
    reached = {
        _part(target).split(".")[0] for module in OWN if _within(module, "runtime") for target in OWN[module]
    }
    assert reached == {"runtime", "data", "program", "errors", "status", "files", "mistakes"}


@pytest.mark.parametrize("library", HOMES)
def test_a_library_is_imported_only_in_its_place(library):
    users = [module for module, targets in IMPORTS.items() if any(_within(t, library) for t in targets)]
    assert users
    assert not [
        module for module in users if module and not any(_within(module, home) for home in HOMES[library])
    ]


def test_every_package_is_installed():
    listed = tomllib.loads((ROOT / "pyproject.toml").read_text(encoding="utf-8"))["tool"]["setuptools"][
        "packages"
    ]
    packages = [f"dslc.{name}".rstrip(".") for name, path in MODULES.items() if path.name == "__init__.py"]
    assert sorted(listed) == sorted(packages)
