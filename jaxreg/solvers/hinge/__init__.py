"""The hinge loss exactly, with its multipliers."""

from jaxreg.solvers.hinge.solver import InteriorPoint

__all__ = ["InteriorPoint"]
