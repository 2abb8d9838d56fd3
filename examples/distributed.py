"""Train through a layer with DistributedDataParallel, although some instances have no solution.

torchrun --nproc-per-node 2 examples/distributed.py
"""

import argparse

import torch
import torch.distributed as dist
from sourcing import Buyer, days
from torch.nn.parallel import DistributedDataParallel
from torch.utils.data import DataLoader, DistributedSampler


def train(buyer: Buyer, optimiser: torch.optim.Optimizer, epochs: int, batch_size: int) -> None:
    model, data, processes = DistributedDataParallel(buyer), days(), dist.get_world_size()
    loader = DataLoader(data, batch_size // processes, sampler=DistributedSampler(data, shuffle=False))
    for epoch in range(epochs):
        totals = torch.zeros(2, dtype=torch.float64)
        for batch in loader:
            costs = model(*batch)
            spent_and_solved = costs.new_tensor([costs.sum().item(), len(costs)])
            dist.all_reduce(spent_and_solved)
            totals += spent_and_solved
            # Every process steps, even with nothing solved. The mean is over all their solved instances.
            optimiser.zero_grad()
            (processes * costs.sum() / spent_and_solved[1].clamp(min=1)).backward()
            optimiser.step()
        if dist.get_rank() == 0:
            print(
                f"epoch {epoch}: mean cost {totals[0] / totals[1]:.4f} on the {totals[1]:.0f} feasible days"
            )


def main() -> None:
    parser = argparse.ArgumentParser(
        description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter
    )
    parser.add_argument("--epochs", type=int, default=10)
    parser.add_argument("--batch", type=int, default=32, help="of all the processes together")
    parser.add_argument("--rate", type=float, default=0.1)
    parser.add_argument("--target", choices=["hsd", "projectnet"], default="hsd")
    parser.add_argument("--save", help="a file for the trained weights")
    options = parser.parse_args()

    # Gloo's threads abort the process if they are still busy when Python exits. They are joined only when
    # nothing refers to the group. So the wrapper lives in train() alone, and the optimiser is made before
    # the group: the first one imports modules of torch that keep the group as a default argument.
    torch.manual_seed(0)
    buyer = Buyer(options.target)
    optimiser = torch.optim.SGD(buyer.parameters(), options.rate)
    dist.init_process_group("gloo")
    train(buyer, optimiser, options.epochs, options.batch)
    if options.save and dist.get_rank() == 0:
        torch.save(buyer.state_dict(), options.save)
    dist.destroy_process_group()


if __name__ == "__main__":
    main()
