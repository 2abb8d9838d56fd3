"""From a table of history to tomorrow's plan for a battery, beside a least-squares forecast.

The history is synthetic: `make_history.py` wrote it. The policy, the report and the plan go to `demo/`.
"""

import io
import shutil
import sys
from contextlib import chdir, redirect_stdout
from pathlib import Path

import pandas as pd

from dslc.cli import app

MODELS = Path(__file__).parent / "models"


def dslc(command: str, quiet: bool = False) -> None:
    print(f"\n$ dslc {command}", flush=True)
    with redirect_stdout(io.StringIO() if quiet else sys.stdout):
        if status := app.main(command.split(), "dslc", standalone_mode=False):
            raise SystemExit(status)


def main(folder: Path = Path("demo")) -> None:
    folder.mkdir(exist_ok=True)
    for name in ("battery.dsl", "history.csv", "tomorrow.csv"):
        shutil.copy(MODELS / name, folder)
    print("The history is synthetic. The first run also compiles the solver's kernels, which takes a minute.")
    with chdir(folder):
        dslc("train battery.dsl history.csv --predict price -o policy.safetensors --report report.html")
        dslc("decide policy.safetensors tomorrow.csv -o plan.csv", quiet=True)

    plan = pd.read_csv(folder / "plan.csv").iloc[0]
    for action in ("charge", "discharge"):
        hours = [str(hour) for hour in range(24) if plan[f"{action}[{hour}]"] > 1e-6]
        print(f"On {plan.instance}, {action} in the hours {', '.join(hours)}.")
    print(f"\nOpen {folder / 'report.html'} in a browser. The whole plan is in {folder / 'plan.csv'}.")


if __name__ == "__main__":
    main()
