"""Losses and metrics of decision-focused learning, on any compiled model."""

from dslc.runtime.torch.blackbox import BlackBox
from dslc.runtime.torch.losses import fenchel_young, regret, spo_plus

__all__ = ["BlackBox", "fenchel_young", "regret", "spo_plus"]
