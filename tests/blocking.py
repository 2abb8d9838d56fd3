"""Running a script in a process that cannot import some modules."""

import subprocess
import sys

# A blocked module can still be found, as CVXPY and the kernel cache look for some without importing them.
PRELUDE = """
import sys
from importlib.machinery import PathFinder

class Blocker:
    def find_spec(self, name, path, target=None):
        if name in blocked and (spec := PathFinder.find_spec(name, path)):
            spec.loader = self
            return spec

    def create_module(self, spec):
        raise ImportError(f"{spec.name} is blocked")

    exec_module = create_module

blocked = sys.argv.pop(1).split()
sys.meta_path.insert(0, Blocker())
"""


def run_without(modules: str, script: str, *arguments: str) -> str:
    """What the script prints."""
    return subprocess.check_output([sys.executable, "-c", PRELUDE + script, modules, *arguments], text=True)
