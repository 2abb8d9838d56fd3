"""ResNet-18 (He et al., 2016), whole and cut short as in Vlastelica et al. (2020)."""

from torch import Tensor, nn


def convolution(inputs: int, outputs: int, size: int, stride: int = 1) -> nn.Module:
    return nn.Sequential(
        nn.Conv2d(inputs, outputs, size, stride, size // 2, bias=False), nn.BatchNorm2d(outputs)
    )


class Block(nn.Module):
    def __init__(self, inputs: int, outputs: int) -> None:
        super().__init__()
        stride = outputs // inputs
        self.body = nn.Sequential(
            convolution(inputs, outputs, 3, stride), nn.ReLU(), convolution(outputs, outputs, 3)
        )
        self.shortcut = nn.Identity() if stride == 1 else convolution(inputs, outputs, 1, stride)

    def forward(self, x: Tensor) -> Tensor:
        return (self.body(x) + self.shortcut(x)).relu()


def first_stage() -> list[nn.Module]:
    return [convolution(3, 64, 7, 2), nn.ReLU(), nn.MaxPool2d(3, 2, 1), Block(64, 64), Block(64, 64)]


def resnet18(outputs: int) -> nn.Module:
    stages = [block for n in (128, 256, 512) for block in (Block(n // 2, n), Block(n, n))]
    return nn.Sequential(
        *first_stage(), *stages, nn.AdaptiveAvgPool2d(1), nn.Flatten(), nn.Linear(512, outputs)
    )


class CellCosts(nn.Module):
    """The first stage, pooled to a positive cost for each cell of a grid."""

    def __init__(self, side: int) -> None:
        super().__init__()
        self.body = nn.Sequential(
            *first_stage(), nn.AdaptiveMaxPool2d(side), nn.Conv2d(64, 1, 1), nn.Softplus()
        )

    def forward(self, x: Tensor) -> Tensor:
        return self.body(x).flatten(1)
