"""The README's example as a whole process, with an empty kernel cache and then with a full one.

python -m benchmarks.first_run
"""

import os
import re
import subprocess
import sys
import tempfile
import time
from pathlib import Path

from benchmarks.timing import show

README = Path(__file__).parents[1] / "README.md"


def main() -> None:
    example, seconds = re.findall(r"```python\n(.*?)```", README.read_text("utf-8"), re.DOTALL)[0], []
    with tempfile.TemporaryDirectory() as folder:
        environment = os.environ | {"NUMBA_CACHE_DIR": folder, "XDG_CACHE_HOME": folder}
        for code in example, example, "import cvxpy, torch":
            started = time.perf_counter()
            subprocess.run([sys.executable, "-c", code], env=environment, check=True)
            seconds.append(time.perf_counter() - started)
    show("Seconds", ["empty cache", "full cache", "importing CVXPY and torch alone"], [seconds])


if __name__ == "__main__":
    main()
