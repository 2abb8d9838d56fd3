"""Find the shortest path across a terrain map from its image alone.

    python examples/warcraft.py --data path/to/warcraft_shortest_path_oneskin/12x12

Without --data it runs on generated tile maps in the same layout, which are not the Warcraft images.
docs/results.md says where those are published. Every method learns from the optimal paths, not the costs.
"""

import tempfile
from dataclasses import dataclass
from pathlib import Path

import cvxpy as cp
import numpy as np
import torch
from experiment import Results, parser, progress, show, train
from grids import EIGHT_NEIGHBOURS, corner_to_corner
from resnet import CellCosts, resnet18
from scipy.ndimage import gaussian_filter
from torch import Tensor
from torch.nn.functional import binary_cross_entropy_with_logits

import dslc
from dslc.losses import BlackBox, fenchel_young

SPLITS, FILES = ("train", "val", "test"), ("maps", "vertex_weights", "shortest_paths")
TERRAINS, TILE = np.array([0.8, 1.2, 5.3, 7.7, 9.2]), 8  # the cost of each, and a cell's side in pixels
RATES = (1e-3, 5e-3)
STRENGTH = 20.0  # Vlastelica et al.'s lambda, for a loss that is a mean over the batch


@dataclass
class Maps:
    images: Tensor  # map, colour, row, column; as bytes
    weights: Tensor  # map, cell
    paths: Tensor  # map, cell


def read_maps(folder: Path, split: str, most: int | None = None) -> Maps:
    images, weights, paths = (np.load(folder / f"{split}_{name}.npy", "r")[:most] for name in FILES)
    cells = (torch.from_numpy(array.astype(np.float32)).flatten(1) for array in (weights, paths))
    return Maps(torch.from_numpy(images.astype(np.uint8)).permute(0, 3, 1, 2), *cells)


def path_problem(side: int) -> tuple[cp.Problem, cp.Variable]:
    """The cheapest way from corner to corner over 8 neighbours, and the cells it visits. Both ends count."""
    flow, enters, constraints = corner_to_corner(side, EIGHT_NEIGHBOURS)
    visited, cost = cp.Variable(side * side, name="visited"), cp.Parameter(side * side, name="cost")
    constraints += [visited == enters @ flow + np.eye(side * side)[0], visited <= 1]
    return cp.Problem(cp.Minimize(cost @ visited), constraints), visited


def write_generated_maps(folder: Path, side: int, counts: tuple[int, int, int]) -> None:
    """Patches of five terrains, each with a colour and a texture of its own, under noise."""
    rng, (problem, visited) = np.random.default_rng(0), path_problem(side)
    layer = dslc.compile(problem, variables=visited).eval()
    tiles = rng.uniform(60, 195, (len(TERRAINS), 1, 1, 3)) + rng.normal(0, 20, (len(TERRAINS), TILE, TILE, 3))
    for split, count in zip(SPLITS, counts):
        terrain = gaussian_filter(
            rng.normal(size=(count, side, side, len(TERRAINS))), (0, 1.5, 1.5, 0)
        ).argmax(-1)
        images = tiles[terrain].transpose(0, 1, 3, 2, 4, 5).reshape(count, side * TILE, side * TILE, 3)
        images = (images + rng.normal(0, 10, images.shape)).clip(0, 255).astype(np.uint8)
        weights = TERRAINS[terrain]
        paths = layer((weights + rng.uniform(0, 1e-3, weights.shape)).reshape(count, -1))  # breaks the ties
        arrays = images, weights.astype(np.float16), paths.round().byte().reshape(weights.shape).numpy()
        for name, array in zip(FILES, arrays):
            np.save(folder / f"{split}_{name}.npy", array)


def optimal_share(layer: dslc.Layer, chosen: Tensor, maps: Maps) -> float:
    """The percentage of cell masks that hold a path and cost no more than the best. Optimal paths tie."""
    best, cost = ((cells * maps.weights).sum(1) for cells in (maps.paths, chosen))
    holds_a_path = layer.solve(1 - chosen).objective < 0.5
    return 100 * (holds_a_path & (cost <= best + 0.02)).float().mean().item()  # float16 blurs the weights


class Pixels(torch.nn.Module):
    def forward(self, images: Tensor) -> Tensor:
        return images.float() / 128 - 1


def compare(
    seen: Maps, validation: Maps, test: Maps, epochs: int, rates: tuple[float, ...], updates: int
) -> Results:
    side = round(seen.weights.shape[1] ** 0.5)
    problem, visited = path_problem(side)
    layer, results = dslc.compile(problem, variables=visited), {}
    network = dslc.compile(problem, variables=visited, target="projectnet").fit(seen.weights, updates=updates)

    def hamming(decide: torch.nn.Module):
        return lambda costs, batch: (decide(costs) * (1 - 2 * seen.paths[batch])).sum(1)

    losses = {
        "ResNet-18": lambda logits, batch: binary_cross_entropy_with_logits(logits, seen.paths[batch]),
        "black box": hamming(BlackBox(layer, STRENGTH)),
        "ProjectNet": hamming(network),
        "HSD": hamming(layer),
        "HSD, sharper": hamming(dslc.compile(problem, variables=visited, gradient_smoothing=0.1)),
        "HSD, fenchel_young": lambda costs, batch: fenchel_young(layer, costs, optimum=seen.paths[batch]),
    }

    @torch.no_grad()
    def score(model: torch.nn.Module, maps: Maps) -> float:
        outputs = torch.cat([model(images) for images in maps.images.split(32)])
        chosen = (
            layer.solve(outputs).values.round() if isinstance(model[1], CellCosts) else (outputs > 0).float()
        )
        return optimal_share(layer, chosen, maps)

    for name, loss in progress(losses.items(), "Training"):
        runs = []
        for rate in rates:
            torch.manual_seed(0)
            model = torch.nn.Sequential(
                Pixels(), resnet18(side * side) if name == "ResNet-18" else CellCosts(side)
            )
            seconds = train(model.to(memory_format=torch.channels_last), seen.images, loss, rate, epochs)
            runs.append((score(model, validation), rate, seconds / epochs, model))
        _, rate, seconds, model = max(runs)
        results[name] = {"rate": rate, "optimal paths, %": score(model, test), "CPU s an epoch": seconds}
    return results


def main(arguments: list[str] | None = None) -> Results:
    reader = parser(__doc__)
    reader.add_argument("--data", type=Path, help="the folder that holds train_maps.npy and the rest")
    reader.add_argument("--maps", type=int, help="how many maps to train on: all, or 512 generated ones")
    reader.add_argument("--epochs", type=int, default=4)
    options = reader.parse_args(arguments)
    with tempfile.TemporaryDirectory() as scratch:
        folder = options.data or Path(scratch)
        if options.data is None:
            sizes = (6, (64, 16, 32)) if options.quick else (12, (options.maps or 512, 128, 256))
            write_generated_maps(folder, *sizes)
        try:
            splits = [read_maps(folder, split, 64 if options.quick else options.maps) for split in SPLITS]
        except FileNotFoundError as error:
            reader.error(f"{error.filename} is missing")
    effort = (RATES[-1:], 2) if options.quick else (RATES, 100)
    title = f"{len(splits[0].images)} {'Warcraft' if options.data else 'generated (not Warcraft)'} maps"
    return show(title, "method", compare(*splits, options.epochs, *effort), digits=3)


if __name__ == "__main__":
    main()
