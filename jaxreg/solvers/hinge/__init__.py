"""The hinge loss exactly, with its multipliers."""

from jaxreg.solvers.hinge.lagrangian import AugmentedLagrangian
from jaxreg.solvers.hinge.solver import InteriorPoint

__all__ = ["AugmentedLagrangian", "InteriorPoint"]
