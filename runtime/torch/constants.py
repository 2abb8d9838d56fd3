"""A model's constant tensors, which follow its inputs to a device but are never cast like weights."""

from typing import Any, Self
from weakref import WeakKeyDictionary

import torch
from torch import Tensor

from dslc.runtime.torch.tensors import is_plain

_COPIES: WeakKeyDictionary["Constants", dict[torch.device, Any]] = WeakKeyDictionary()


class Constants:
    """Its attributes never change, and their tensors are on the CPU."""

    _names: tuple[str, ...] = ()  # of the attributes, since torch 2.11 cannot trace `vars`

    def __setattr__(self, name: str, value: Any) -> None:
        super().__setattr__("_names", self._names if name in self._names else (*self._names, name))
        super().__setattr__(name, value)

    def on(self, like: Tensor) -> Self:
        """The same, with its tensors on the device of `like`."""
        if like.is_cpu:
            return self
        if not is_plain(like):  # a traced copy must not be kept
            return _moved(self, like.device)
        copies = _COPIES.setdefault(self, {})
        if like.device not in copies:
            with torch.inference_mode(False):  # or the copy could never take part in training
                copies[like.device] = _moved(self, like.device)
        return copies[like.device]


def _moved(value: Any, device: torch.device) -> Any:
    if isinstance(value, Tensor):
        return value.to(device)
    if isinstance(value, (tuple, list)):
        return tuple([_moved(item, device) for item in value])
    if not isinstance(value, Constants):
        return value
    twin = object.__new__(type(value))
    for name in value._names:
        setattr(twin, name, _moved(getattr(value, name), device))
    return twin
