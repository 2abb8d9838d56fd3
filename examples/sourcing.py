"""The task that distributed.py and lightning_module.py learn: buy a day's demand from the cheapest suppliers.

Prices must be predicted from features. On some days the demand is more than all suppliers can deliver.
"""

import cvxpy as cp
import torch
from torch import Tensor

import dslc

FEATURES, SUPPLIERS, DAYS = 5, 12, 256


class Buyer(torch.nn.Module):
    def __init__(self, target: str = "hsd") -> None:
        super().__init__()
        price, demand = cp.Parameter(SUPPLIERS, name="price"), cp.Parameter(name="demand")
        order = cp.Variable(SUPPLIERS, name="order")
        problem = cp.Problem(cp.Minimize(price @ order), [cp.sum(order) >= demand, order >= 0, order <= 1])
        # A process that raised would leave the others waiting for its gradients.
        self.layer = dslc.compile(problem, [price, demand], order, target=target, on_failure="nan")
        self.predict = torch.nn.Linear(FEATURES, SUPPLIERS, dtype=torch.float64)

    def forward(self, features: Tensor, price: Tensor, demand: Tensor) -> Tensor:
        """What the orders cost at the true prices, on those days that have one."""
        order = self.layer(self.predict(features).exp(), demand)
        # Drop the other days at once: their NaN would reach the gradient of any weight that it met.
        solved = ~order.isnan().any(1)
        return self.layer.objective(order[solved], price[solved], demand[solved])


def days() -> torch.utils.data.TensorDataset:
    """Each day's features, prices and demand."""
    generator = torch.Generator().manual_seed(0)
    features, effects, demand = (
        torch.rand(shape, generator=generator, dtype=torch.float64)
        for shape in ((DAYS, FEATURES), (FEATURES, SUPPLIERS), DAYS)
    )
    price = ((2 * features - 1) @ (2 * effects - 1)).exp()
    return torch.utils.data.TensorDataset(features, price, 1.1 * SUPPLIERS * demand)
