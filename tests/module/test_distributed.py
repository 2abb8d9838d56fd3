"""The examples that train in several processes, and with Lightning."""

import os
import socket
import subprocess
import sys
from pathlib import Path

import pytest
import torch
from sourcing import SUPPLIERS, Buyer, days
from torch.utils.data import DataLoader

from tests.module.cases import assert_same

EXAMPLE = Path(__file__).parents[2] / "examples" / "distributed.py"
BATCH = 4
RATE = 0.03  # much more makes descent on such small batches chaotic, and rounding then grows without limit
# Runs the example, then looks for threads that would abort the process now and then as it exits.
WATCHED = f"""
import runpy, sys, time
from pathlib import Path

sys.path.insert(0, {str(EXAMPLE.parent)!r})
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


def free_port() -> int:
    with socket.socket() as listener:
        listener.bind(("127.0.0.1", 0))
        return listener.getsockname()[1]


def train_alone(target: str) -> Buyer:
    torch.manual_seed(0)
    buyer = Buyer(target)
    optimiser = torch.optim.SGD(buyer.predict.parameters(), RATE)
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

    launch = (
        f"-m torch.distributed.run --nproc-per-node 2 --master-addr 127.0.0.1 --master-port {free_port()}"
    )
    options = f"--epochs 1 --batch {BATCH} --rate {RATE} --target {target} --save weights.pt"
    environment = {**os.environ, "GLOO_SOCKET_IFNAME": "lo0" if sys.platform == "darwin" else "lo"}
    (tmp_path / "watched.py").write_text(WATCHED)
    command = [sys.executable, *launch.split(), "watched.py", *options.split()]
    subprocess.run(command, cwd=tmp_path, env=environment, check=True, timeout=600)
    assert_same(torch.load(tmp_path / "weights.pt"), expected, 1e-8)


@pytest.mark.filterwarnings("ignore:::lightning")
def test_the_lightning_example_learns():
    pytest.importorskip("lightning")
    from lightning_module import train

    before, after = train()
    assert after < 0.9 * before
