"""`dslc fit`, and compiling for the ProjectNet target."""

import runpy

import numpy as np
import torch

import dslc


def test_the_written_module_is_the_fitted_layer(run):
    prices = np.random.default_rng(0).uniform(20, 60, (12, 24))
    np.save("samples.npy", prices)
    result = run("fit battery.dsl --param price=samples.npy --steps 3 --updates 20 -o fitted.py")
    assert "fitted to 12 samples" in result.output
    expected = dslc.compile("battery.dsl", target="projectnet", steps=3).fit(prices, updates=20)
    torch.testing.assert_close(runpy.run_path("fitted.py")["Battery"]()(prices).level, expected(prices).level)


def test_a_saved_layer_keeps_its_settings(run):
    run("compile battery.dsl --target projectnet -o first.safetensors")
    assert dslc.load("first.safetensors").target == "projectnet"
    run("fit first.safetensors -p price=prices.csv --rule linear --steps 2 --updates 1 -o second.safetensors")
    run("fit second.safetensors -p price=prices.csv --updates 1 -o third.safetensors")
    layer = dslc.load("third.safetensors")
    assert layer.steps == 2 and "rule.last" in layer.state_dict()
    assert "`rule` must be" in run("fit battery.dsl -p price=prices.csv --rule deep -o x.py", status=1).output
