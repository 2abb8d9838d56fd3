"""The examples that train in several processes, and with Lightning."""

import os
import re
import socket
import subprocess
import sys
from pathlib import Path

import pytest
import torch
from sourcing import SUPPLIERS, Buyer, days
from torch.utils.data import DataLoader

from tests.runtime.cases import ITEMS, assert_same, linear, sample

ROOT = Path(__file__).parents[3]
EXAMPLE = ROOT / "examples" / "distributed.py"
BATCH = 4
RATE = 0.03  # much more makes descent on such small batches chaotic, and rounding then grows without limit
# Runs the example on a WeightedBuyer, then looks for threads that could abort the process as it exits.
WATCHED = f"""
import runpy, sys, time
from pathlib import Path

sys.path[:0] = {str(EXAMPLE.parent)!r}, {str(ROOT)!r}
import sourcing
from tests.runtime.torch.test_distributed import WeightedBuyer

sourcing.Buyer = WeightedBuyer
runpy.run_path({str(EXAMPLE)!r}, run_name="__main__")
for _ in range(600):  # a thread that has been joined is still listed for a moment
    try:
        if not any("gloo" in path.read_text() for path in Path("/proc/self/task").glob("*/comm")):
            break
    except (FileNotFoundError, ProcessLookupError):
        pass
    time.sleep(0.1)
else:
    sys.exit("gloo's threads are still there")
"""


class WeightedBuyer(Buyer):
    """It learns the weight of its loss, which comes after the layer."""

    def __init__(self, target):
        super().__init__(target)
        self.log_weight = torch.nn.Parameter(torch.zeros((), dtype=torch.float64))

    def forward(self, *batch):
        return self.log_weight.exp() * super().forward(*batch) - self.log_weight


def free_port() -> int:
    with socket.socket() as listener:
        listener.bind(("127.0.0.1", 0))
        return listener.getsockname()[1]


def train_alone(target: str) -> Buyer:
    torch.manual_seed(0)
    buyer = WeightedBuyer(target)
    optimiser = torch.optim.SGD(buyer.parameters(), RATE)
    for features, price, demand in DataLoader(days(), BATCH):
        feasible = demand <= SUPPLIERS
        optimiser.zero_grad()
        buyer(features[feasible], price[feasible], demand[feasible]).mean().backward()
        optimiser.step()
    return buyer


@pytest.mark.parametrize("target", ["hsd", "projectnet"])
def test_two_processes_end_where_one_does_on_the_joined_batches(target, tmp_path):
    infeasible = (days().tensors[2] > SUPPLIERS).view(-1, BATCH // 2, 2)  # by step, position and process
    assert infeasible.all(1).any(), "in some step, a process should have no instance with a solution"
    expected = train_alone(target).state_dict()
    assert expected["log_weight"] < -0.5

    launch = (
        f"-m torch.distributed.run --nproc-per-node 2 --master-addr 127.0.0.1 --master-port {free_port()}"
    )
    options = f"--epochs 1 --batch {BATCH} --rate {RATE} --target {target} --save weights.pt"
    environment = {**os.environ, "GLOO_SOCKET_IFNAME": "lo0" if sys.platform == "darwin" else "lo"}
    (tmp_path / "watched.py").write_text(WATCHED)
    command = [sys.executable, *launch.split(), "watched.py", *options.split()]
    subprocess.run(command, cwd=tmp_path, env=environment, check=True, timeout=600)
    assert_same(torch.load(tmp_path / "weights.pt"), expected, 1e-8)


@pytest.mark.parametrize("failing", [[1, 3], [0, 1, 2, 3]])
@pytest.mark.parametrize("target", ["hsd", "projectnet"])
def test_the_manuals_recipe_keeps_failures_from_every_weight(target, failing):
    section = (ROOT / "docs/pytorch.md").read_text("utf-8").partition("## Several processes")[2]
    recipe = re.search(r"```python\n(.*?)```", section, re.DOTALL)[1]
    torch.manual_seed(0)
    layer, (features, need) = linear(target=target, on_failure="nan"), sample(4)
    network, head = torch.nn.Linear(ITEMS, ITEMS).double(), torch.nn.Linear(ITEMS, 2).double()
    weights, goal = [*network.parameters(), *head.parameters()], torch.rand(4, 2).double()
    need[failing] = ITEMS + 1

    expected = [torch.zeros_like(weight) for weight in weights]
    for k in set(range(4)) - set(failing):
        take, spare = layer(network(features[k]), need[k])
        loss = (head(take) + spare - goal[k]).square().sum() / (4 - len(failing))
        expected = [total + part for total, part in zip(expected, torch.autograd.grad(loss, weights))]

    names = {"layer": layer, "network": network, "head": head, "features": features, "need": need}
    exec(recipe, names | {"target": goal})
    assert_same([weight.grad for weight in weights], expected, 1e-9)


@pytest.mark.filterwarnings("ignore:::lightning")
def test_the_lightning_example_learns():
    pytest.importorskip("lightning")
    from lightning_module import train

    before, after = train()
    assert after < 0.9 * before
