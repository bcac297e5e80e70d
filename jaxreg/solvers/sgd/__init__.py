"""Batch, mini-batch and stochastic gradient descent, as one solver."""

from jaxreg.solvers.sgd.solver import SGD

__all__ = ["SGD"]
