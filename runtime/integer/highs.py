"""A region and its costs in HiGHS, scaled to suit HiGHS's absolute tolerances."""

import atexit
import time
from collections.abc import Callable
from typing import Any

import highspy
import numpy as np

from dslc.program import Floats
from dslc.runtime.integer.region import Region
from dslc.runtime.integer.units import cost_unit, in_units

Ending = highspy.HighsModelStatus
OPTIONS = {
    "output_flag": False,
    "threads": 1,  # dslc's own threads share out the instances
    "small_matrix_value": 1e-12,  # HiGHS drops a coefficient below this, and allows no less
    "large_matrix_value": np.inf,
    "infinite_bound": np.inf,
    "infinite_cost": np.inf,
}
CALLBACKS = (
    highspy.cb.HighsCallbackType.kCallbackSimplexInterrupt,
    highspy.cb.HighsCallbackType.kCallbackMipInterrupt,
)
PATIENCE_AT_EXIT = 0.2  # seconds

_running: set[Any] = set()


class Model:
    """One thread's HiGHS. It works with `region` and `cost`, whose x is in `units` and value in `unit`."""

    def __init__(self, **options: Any) -> None:
        self.highs = highspy.Highs()
        self.set(**OPTIONS | options)
        self._on_callback: list[Callable[[Any], bool]] = []
        listeners = self._on_callback  # HiGHS must not refer back to this object, or neither would be freed

        def callback(kind: int, message: str, output: Any, answer: Any, user_data: None) -> None:
            answer.user_interrupt = any(should_stop(output) for should_stop in listeners)

        self.highs.setCallback(callback, None)
        for kind in CALLBACKS:
            self.highs.startCallback(kind)

    def set(self, **options: Any) -> None:
        for name, value in options.items():
            self.highs.setOptionValue(name, value)

    def load(self, region: Region, integer: bool = False) -> None:
        region, self.units = in_units(region)
        self.region = region
        sizes = len(region.integer), len(region.starts), len(region.rows)
        kind = int(highspy.MatrixFormat.kRowwise), int(highspy.ObjSense.kMinimize)
        objective = 0.0, np.zeros(len(region.integer))
        matrix = region.starts, region.columns, region.values
        self.highs.passModel(
            *sizes, *kind, *objective, *region.box, *region.limits, *matrix, region.integer & integer
        )

    def restart(self, cost: Floats, typical: float = 1.0) -> None:
        """Take new costs, scaled to this typical size, and forget any basis and solution."""
        self.unit = cost_unit(cost * self.units) / typical
        self.cost = cost * self.units / self.unit
        self.highs.clearSolver()
        self.highs.changeColsCost(len(cost), np.arange(len(cost), dtype=np.int32), self.cost)

    def run(self, should_stop: Callable[[Any], bool]) -> Any:
        """`should_stop` is asked now and then, with HiGHS's account of its progress."""
        self._on_callback[:] = [should_stop]
        _running.add(self.highs)
        self.highs.run()
        _running.discard(self.highs)
        self._on_callback.clear()
        return self.highs.getModelStatus()


@atexit.register
def _leave() -> None:
    """An interrupted HiGHS may still run, and to call back into a closing Python aborts the process."""
    end = time.monotonic() + PATIENCE_AT_EXIT
    while _running and time.monotonic() < end:
        time.sleep(0.01)
    for highs in list(_running):
        for kind in CALLBACKS:
            highs.stopCallback(kind)
