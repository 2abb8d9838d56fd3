"""Arithmetic in extended precision, against fractions."""

import math
from dataclasses import dataclass
from fractions import Fraction

import numpy as np
import pytest

from dslc.runtime.simd.jit import call
from dslc.runtime.simd.lanes import larger, where
from dslc.runtime.simd.memory import Block


@dataclass(frozen=True)
class Operands(Block):
    given: np.ndarray
    results: np.ndarray


def compute(block):
    a, b, out = block.given[0], block.given[1], block.results
    out[0], out[1], out[2], out[3] = a + b, a - b, a * b, a / b
    out[4], out[5], out[6] = math.sqrt(abs(a)), larger(a, -b), where(a < b, 1.0, 0.0 * b)


def run(a, b):
    block = Operands(np.array([a, b], complex), np.zeros(7, complex))
    call(compute, block)
    return block.results


def exactly(pair):
    return Fraction(pair.real) + Fraction(pair.imag)


@pytest.mark.parametrize("seed", range(20))
def test_results_have_thirty_digits(seed):
    rng = np.random.default_rng(seed)
    highs = rng.normal(size=2) * 10.0 ** rng.integers(-20, 20, 2)
    pairs = (highs if seed % 2 else highs[[0, 0]]) * (1 + 1e-17j * rng.normal(size=2))
    (a, b), results = map(exactly, pairs), [exactly(result) for result in run(*pairs)]
    results[4] **= 2
    expected = a + b, a - b, a * b, a / b, abs(a), max(a, -b), int(a < b)
    sizes = [abs(a) + abs(b)] * 2 + [abs(value) for value in expected[2:]]
    assert all(abs(x - y) <= size / 10**30 for x, y, size in zip(results, expected, sizes))


def test_infinity_and_zero_act_as_in_float64():
    assert run(2.0, math.inf).tolist()[:4] == [math.inf, -math.inf, math.inf, 0]
    assert run(0.0, 3.0)[4] == 0 and run(3.0, 0.0)[3] == math.inf
