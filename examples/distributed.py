"""Train through a layer with DistributedDataParallel, although some instances have no solution.

torchrun --nproc-per-node 2 examples/distributed.py
"""

import argparse

import torch
import torch.distributed as dist
from sourcing import Buyer, days
from torch.nn.parallel import DistributedDataParallel
from torch.utils.data import DataLoader, DistributedSampler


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

    dist.init_process_group("gloo")
    torch.manual_seed(0)
    buyer, data, processes = Buyer(options.target), days(), dist.get_world_size()
    model, optimiser = (
        DistributedDataParallel(buyer),
        torch.optim.SGD(buyer.predict.parameters(), options.rate),
    )
    loader = DataLoader(data, options.batch // processes, sampler=DistributedSampler(data, shuffle=False))

    for epoch in range(options.epochs):
        totals = torch.zeros(2, dtype=torch.float64)
        for batch in loader:
            costs = model(*batch)
            spent_and_solved = torch.stack([costs.detach().nansum(), costs.isfinite().sum()])
            dist.all_reduce(spent_and_solved)
            totals += spent_and_solved
            # Every process steps, even with nothing solved. The mean is over all their solved instances.
            optimiser.zero_grad()
            (processes * costs.nansum() / spent_and_solved[1].clamp(min=1)).backward()
            optimiser.step()
        if dist.get_rank() == 0:
            print(
                f"epoch {epoch}: mean cost {totals[0] / totals[1]:.4f} on the {totals[1]:.0f} feasible days"
            )

    if options.save and dist.get_rank() == 0:
        torch.save(buyer.state_dict(), options.save)
    dist.destroy_process_group()


if __name__ == "__main__":
    main()
