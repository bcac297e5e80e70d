"""Algorithms that minimise an objective. Pass one to `jaxreg.fit` as `solver`."""

from jaxreg.solvers.closed_form import ClosedForm
from jaxreg.solvers.hinge import AugmentedLagrangian, InteriorPoint
from jaxreg.solvers.lbfgs import LBFGS
from jaxreg.solvers.newton import Newton
from jaxreg.solvers.proximal import ProximalNewton
from jaxreg.solvers.result import Solver, Status
from jaxreg.solvers.sgd import SGD

__all__ = [
    "LBFGS",
    "SGD",
    "AugmentedLagrangian",
    "ClosedForm",
    "InteriorPoint",
    "Newton",
    "ProximalNewton",
    "Solver",
    "Status",
]
