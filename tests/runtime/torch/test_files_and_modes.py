"""Files that others can read, exports that can be saved, and layers that are made in inference mode."""

import io
import os
import runpy
import sys

import pytest
import torch

import dslc
from dslc.compiler.export.emit import emit_module
from tests.runtime.cases import assert_same, linear, sample, step


@pytest.mark.skipif(sys.platform == "win32", reason="it has no umask")
def test_a_new_file_follows_the_umask_and_a_replaced_one_keeps_its_permissions(tmp_path):
    layer, path, before = linear(), tmp_path / "layer.safetensors", os.umask(0o027)
    try:
        layer.save(path)
    finally:
        os.umask(before)
    assert path.stat().st_mode & 0o777 == 0o640
    path.chmod(0o604)
    layer.save(path)
    assert path.stat().st_mode & 0o777 == 0o604


class Solving(torch.nn.Module):
    def __init__(self, layer):
        super().__init__()
        self.layer = layer

    def forward(self, *inputs):
        return self.layer.solve(*inputs)


def emitted(layer, folder):
    layer.save(folder / "m.safetensors")
    (folder / "m.py").write_text(emit_module(layer.program))
    return runpy.run_path(str(folder / "m.py"))["Model"]()


@pytest.mark.parametrize("wrap", [lambda layer, _: layer, lambda layer, _: Solving(layer), emitted])
def test_an_export_with_several_outputs_is_saved_and_loaded(wrap, tmp_path):
    module, file = wrap(linear(), tmp_path), io.BytesIO()
    torch.export.save(torch.export.export(module, sample(3)), file)
    loaded, expected = torch.export.load(file).module()(*sample(3, seed=1)), module(*sample(3, seed=1))
    assert type(loaded) is type(expected)
    torch.testing.assert_close(loaded, expected)


@pytest.mark.parametrize("options", [{}, {"target": "projectnet", "steps": 2}])
def test_a_layer_made_in_inference_mode_trains(options, tmp_path):
    with torch.inference_mode():
        built = linear(**options)
        built.save(tmp_path / "layer.safetensors")
        loaded = dslc.load(tmp_path / "layer.safetensors")
    for layer in (built, loaded):
        assert not any(weight.is_inference() for weight in layer.parameters())
        assert_same(step(layer, *sample(3)), step(linear(**options), *sample(3)))
