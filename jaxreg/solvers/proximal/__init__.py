"""Exact optima for L1 penalties and positive coefficients."""

from jaxreg.solvers.proximal.solver import ProximalNewton

__all__ = ["ProximalNewton"]
