"""Test the CUDA kernels against the CPU's on a saved layer, then time both beside a dense torch solver.

    python -m benchmarks.cuda layer.safetensors [--inputs inputs.safetensors] [--batch 64 1024]

It needs neither CVXPY nor pytest. Without a GPU it times only the CPU.
"""

import argparse
from collections.abc import Callable
from functools import partial

import numpy as np
import torch
from safetensors.torch import load_file
from torch import Tensor

import dslc
from benchmarks import dense
from benchmarks.timing import median_seconds, training_step

SAMPLES = 64  # distinct instances; a larger batch repeats them
AGREEMENT = 1e-5  # a GPU fuses multiplications with additions, so its iterates differ by rounding
DENSE_BYTES = 1 << 31  # a batch whose dense matrices would take more is left out


def draw(layer: dslc.Layer, path: str | None) -> list[Tensor]:
    """A batch for each parameter: from the file, or else near its default or 1 and within its limits."""
    given, rng, inputs = load_file(path) if path else {}, np.random.default_rng(0), []
    for p in layer.program.parameters:
        values = rng.uniform(0.5, 1.5, (SAMPLES, *p.shape)) * (1.0 if p.default is None else p.default)
        values = values.clip(-np.inf if p.lower is None else p.lower, np.inf if p.upper is None else p.upper)
        inputs.append(repeat(given.get(p.name, torch.tensor(values)).double().reshape(-1, *p.shape), SAMPLES))
    return inputs


def repeat(values: Tensor, batch: int) -> Tensor:
    return values[torch.arange(batch) % len(values)]


def check(layer: dslc.Layer, inputs: list[Tensor], device: torch.device) -> None:
    """Raise unless the device gives what the CPU gives, on the default stream and on another."""

    def results(where: torch.device, batch: int) -> list[Tensor]:
        given = [repeat(value, batch).to(where).requires_grad_() for value in inputs]
        decision, solution = layer(*given), layer.solve(*given)
        parts = [decision] if isinstance(decision, Tensor) else list(decision)
        gradients = torch.autograd.grad(
            sum(part.sin().sum() for part in parts), given, materialize_grads=True
        )
        found = [*parts, *gradients, solution.objective, solution.status]
        assert all(value.device == where for value in found)
        return [value.cpu() for value in found]

    for batch in (1, 33, 1000):
        expected = results(torch.device("cpu"), batch)
        for stream in (
            torch.get_device_module(device).current_stream(),
            torch.get_device_module(device).Stream(),
        ):
            with torch.get_device_module(device).stream(stream):
                actual = results(device, batch)
            torch.testing.assert_close(actual, expected, rtol=AGREEMENT, atol=AGREEMENT, equal_nan=True)


def throughput(task: Callable[[], object], batch: int, device: torch.device) -> str:
    wait = torch.get_device_module(device).synchronize
    return f"{batch / median_seconds(lambda: (task(), wait())):,.0f}"


def dense_forms(layer: dslc.Layer, inputs: list[Tensor], device: torch.device) -> list[Tensor]:
    """The dense solver's inputs, or none if it does not reach the same optima."""
    try:
        *forms, offsets = (part.to(device) for part in dense.standard_forms(layer, inputs))
    except (dslc.ModelError, ValueError):  # there is no standard form, or its size varies
        return []
    optima = layer.solve(*inputs).objective * (-1 if layer.program.maximise else 1)
    return (
        forms
        if torch.allclose((dense.solve(*forms)[0] + offsets).cpu(), optima, AGREEMENT, AGREEMENT)
        else []
    )


def main(arguments: list[str] | None = None) -> None:
    parser = argparse.ArgumentParser(
        description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter
    )
    parser.add_argument("layer", help="a file that `layer.save` wrote")
    parser.add_argument("--inputs", help="a safetensors file with values of the parameters, by name")
    parser.add_argument("--batch", type=int, nargs="+", default=[64, 256, 1024, 4096, 16384, 65536])
    options = parser.parse_args(arguments)

    layers = {
        name: dslc.load(options.layer, backend=name, on_failure="nan").train() for name in ("cpu", "cuda")
    }
    inputs = draw(layers["cpu"], options.inputs)
    solved = int((layers["cpu"].solve(*inputs).status == dslc.Status.OPTIMAL).sum())
    print(f"{layers['cpu']}\n{solved} of the {SAMPLES} sample instances have an optimum")
    if torch.cuda.is_available():
        device = torch.device("cuda", torch.cuda.current_device())
        for name, layer in layers.items():
            check(layer, inputs, device)
            print(f'tests passed on {torch.cuda.get_device_name()} with backend="{name}"')
    else:
        device, layers = torch.device("cpu"), {"cpu": layers["cpu"]}
        print("there is no GPU, so nothing is tested and everything runs on the CPU")

    forms = dense_forms(layers["cpu"], inputs, device)
    line = "{:>8}" + "{:>14}" * (len(layers) + 1)
    print(f"instances a second, forward plus backward, with {torch.get_num_threads()} CPU threads")
    print(line.format("batch", *(f"{name} kernel" for name in layers), "dense torch"))
    for batch in options.batch:
        given = [repeat(value, batch).to(device) for value in inputs]
        tasks = [training_step(layer, given) for layer in layers.values()]
        if forms and batch * sum(part[0].nbytes for part in forms) <= DENSE_BYTES:
            tasks.append(partial(dense.solve, *(repeat(part, batch) for part in forms)))
        print(line.format(batch, *(throughput(task, batch, device) for task in tasks), "-"), flush=True)


if __name__ == "__main__":
    main()
