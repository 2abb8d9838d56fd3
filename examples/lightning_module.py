"""Train through a layer with Lightning. It needs the `lightning` extra.

python examples/lightning_module.py
"""

import lightning
import torch
from sourcing import Buyer, days
from torch import Tensor
from torch.utils.data import DataLoader


def mean(costs: Tensor) -> Tensor:
    """It is 0 if no day of the batch has an order."""
    return costs.sum() / max(len(costs), 1)


class Sourcing(lightning.LightningModule):
    def __init__(self) -> None:
        super().__init__()
        self.buyer = Buyer()

    def training_step(self, batch: list[Tensor]) -> Tensor:
        return mean(self.buyer(*batch))

    def validation_step(self, batch: list[Tensor]) -> None:
        """Lightning switches to `eval()` here, so the decisions are exact."""
        costs = self.buyer(*batch)
        self.log("cost", mean(costs), batch_size=len(costs), prog_bar=True)

    def configure_optimizers(self) -> torch.optim.Optimizer:
        return torch.optim.Adam(self.buyer.predict.parameters(), lr=0.03)


def train(epochs: int = 10) -> tuple[float, float]:
    """The mean cost on held-out days, before and after."""
    torch.manual_seed(0)
    training, held_out = (
        DataLoader(part, 64) for part in torch.utils.data.random_split(days(), [0.75, 0.25])
    )
    trainer = lightning.Trainer(
        max_epochs=epochs, accelerator="cpu", logger=False, enable_checkpointing=False
    )
    model = Sourcing()
    (before,) = trainer.validate(model, held_out, verbose=False)
    trainer.fit(model, training, held_out)
    return before["cost"], trainer.callback_metrics["cost"].item()


if __name__ == "__main__":
    print("mean cost on held-out days: {:.3f} before training, {:.3f} after".format(*train()))
