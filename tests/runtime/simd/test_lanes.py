"""Each function of a kernel gives a lane, a single instance and plain Python the same bits."""

import math
from dataclasses import dataclass

import numpy as np
import pytest

from dslc.runtime.simd.jit import call
from dslc.runtime.simd.lanes import (
    WIDTH,
    larger,
    nearest_whole,
    nowhere,
    rough_exp,
    rough_log,
    smaller,
    some,
    where,
)
from dslc.runtime.simd.memory import Block, rows, vector
from dslc.runtime.simd.vectors import copy

RESULTS = 14


@dataclass(frozen=True)
class Operands(Block):
    given: np.ndarray
    results: np.ndarray


def compute(block, first, inputs, outputs):
    copy(rows(inputs, first, block.given), block.given)
    a, b, out = block.given[0], block.given[1], block.results
    out[0], out[1], out[2], out[3] = a + b, a - b, a * b, a / b
    out[4], out[5], out[6] = math.sqrt(abs(a)), larger(a, b), smaller(a, -b)
    out[7] = where((a < b) | ~(a == a), a, 2.0)
    out[8] = where(((a >= b) & (b > 0.0)) | nowhere(a < b), 1.0, b)
    out[9], out[10] = math.exp(smaller(a, 3.0)), math.log(abs(b) + 1.0)
    out[11] = rough_log(where(abs(a) > 0.0, abs(a), 1.0))
    out[12] = rough_exp(where(abs(a) < 100.0, a, 0.0))
    out[13] = nearest_whole(where(abs(a) < 1e9, a, 0.0))
    copy(out, rows(outputs, first, block.given))
    return 1 if some(a > 1e5) else 0


def run(inputs, width, runner=call):
    block, outputs = Operands(vector(2, width), vector(RESULTS, width)), np.empty((len(inputs), RESULTS))
    found = [runner(compute, block, first, inputs, outputs) for first in range(0, len(inputs), width)]
    return outputs, found


def operands(seed, count):
    rng = np.random.default_rng(seed)
    numbers = rng.normal(size=(count, 2)) * 10.0 ** rng.integers(-8, 8, (count, 2))
    special = rng.choice([0.0, -0.0, 1.0, math.inf, -math.inf, math.nan], (count, 2))
    return np.where(rng.random((count, 2)) < 0.2, special, numbers)


@pytest.mark.parametrize("count", [1, WIDTH - 1, WIDTH, 25 * WIDTH + 3])
def test_lanes_single_instances_and_python_agree(count):
    inputs = operands(count, count)
    (wide, any_large), (single, large) = run(inputs, WIDTH), run(inputs, 1)
    with np.errstate(all="ignore"):
        plain, _ = run(inputs, 1, lambda function, *arguments: function(*arguments))
    np.testing.assert_array_equal(wide, single)
    np.testing.assert_array_equal(single, plain)
    assert large == (inputs[:, 0] > 1e5).tolist()
    assert any_large == [any(large[first : first + WIDTH]) for first in range(0, count, WIDTH)]


def test_the_rough_functions_are_as_near_as_they_say():
    inputs = np.random.default_rng(0).uniform(-90, 90, (200, 2))
    outputs, a = run(inputs, WIDTH)[0], inputs[:, 0]
    assert abs(outputs[:, 11] - np.log2(abs(a))).max() < 0.09
    assert abs(np.log2(outputs[:, 12]) - a).max() < 0.09
    np.testing.assert_array_equal(outputs[:, 13], np.rint(a))
