"""A Solution is still a tuple of five, and keeps its other fields through torch's transforms."""

import copy
import pickle

import pytest
import torch

from tests.runtime.cases import ITEMS, linear, sample


class Solving(torch.nn.Module):
    def __init__(self, layer):
        super().__init__()
        self.layer = layer

    def forward(self, cost, need):
        return self.layer.solve(cost, need)


WAYS = {
    "eager": lambda solve: solve,
    "compile": lambda solve: torch.compile(solve, fullgraph=True, backend="aot_eager"),
    "vmap": torch.vmap,
    "export": lambda solve: torch.export.export(solve, sample(3)).module(),
    "pickle": lambda solve: lambda *inputs: pickle.loads(pickle.dumps(solve(*inputs))),
    "copy": lambda solve: lambda *inputs: copy.deepcopy(solve(*inputs))._replace(),
}


@pytest.mark.parametrize("integer", [False, True])
@pytest.mark.parametrize("way", WAYS.values(), ids=WAYS)
def test_five_fields_unpack_and_the_gap_has_a_name(way, integer):
    solve, (cost, need) = Solving(linear(integer=integer)), sample(3)
    need[1] = ITEMS + 1
    values, duals, objective, status, iterations = solution = way(solve)(cost, need)
    assert values is solution.values and objective is solution.objective and solution[-1] is iterations
    assert (duals is None) == integer and status.tolist() == [0, 1, 0] and not solution.timed_out.any()
    torch.testing.assert_close(solution.gap, cost.new_tensor([0, torch.nan, 0]), equal_nan=True)
