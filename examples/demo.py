"""From a table of history to tomorrow's plan for a battery, beside a least-squares forecast.

The history is synthetic: `make_history.py` wrote it. The policy, the report and the plan go to `demo/`.
"""

import shutil
from contextlib import chdir
from pathlib import Path

from dslc.cli import app

MODELS = Path(__file__).parent / "models"
COMMANDS = (
    "train battery.dsl history.csv --predict price -o policy.safetensors --report report.html",
    "decide policy.safetensors tomorrow.csv -o plan.csv",
)


def main(folder: Path = Path("demo")) -> None:
    folder.mkdir(exist_ok=True)
    for name in ("battery.dsl", "history.csv", "tomorrow.csv"):
        shutil.copy(MODELS / name, folder)
    print("The history is synthetic. The first run also compiles the solver's kernels, which takes a minute.")
    with chdir(folder):
        for command in COMMANDS:
            print(f"\n$ dslc {command}", flush=True)
            if status := app.main(command.split(), "dslc", standalone_mode=False):
                raise SystemExit(status)
    print(f"\nOpen {folder / 'report.html'} in a browser. The plan is in {folder / 'plan.csv'}.")


if __name__ == "__main__":
    main()
