"""Mixed-integer linear programs.

HiGHS's own search takes tens of milliseconds to set up, which is longer than many models need, and what it
says holds only within its tolerances. So a short branch and bound on the simplex method comes first.
HiGHS then bounds the nodes of a second tree, which ends at its root unless the answer fails its checks.
In that case the two trees take turns until either is done.
"""

import math

from dslc.program import Floats
from dslc.runtime.integer.branch_and_cut import BranchAndCut
from dslc.runtime.integer.branching import Tree
from dslc.runtime.integer.region import Region
from dslc.runtime.integer.search import Search
from dslc.runtime.integer.simplex import LinearObjective, Simplex

SHORT_SEARCH = 200  # nodes, which take about as long as HiGHS needs to begin its own search
TURN = 2_000  # nodes of the first tree for each of the second
RESERVE = 0.75  # the share of a time limit that the short search leaves to HiGHS


class Milp:
    """Any number of threads may call `solve`. Each reuses its LPs, but no basis or solution."""

    def __init__(self) -> None:
        self._idle: list[tuple[Simplex, Simplex]] = []

    def solve(self, search: Search, region: Region, cost: Floats) -> None:
        try:
            lps = self._idle.pop()
        except IndexError:
            lps = Simplex(), Simplex()
        objective = LinearObjective(search, region, cost, *lps)
        own = Tree(search, region, objective, objective.relax)
        own.grow(SHORT_SEARCH, RESERVE * search.seconds if search.seconds < math.inf else 0.0)
        if own.can_grow:
            own.guess()
            highs = BranchAndCut(search, region, objective, own.complete)
            second = Tree(search, region, objective, highs.relax)
            while own.can_grow or second.can_grow:
                second.grow(1)
                own.grow(TURN)
        self._idle.append(lps)
