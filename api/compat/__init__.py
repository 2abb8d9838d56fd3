"""The interfaces of cvxpylayers and qpth, so that a program moves to dslc by changing one import."""

from dslc.compat.cvxpylayers import CvxpyLayer
from dslc.compat.qpth import QPFunction, QPSolvers

__all__ = ["CvxpyLayer", "QPFunction", "QPSolvers"]
