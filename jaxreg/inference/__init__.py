"""Standard errors, tests and intervals for a maximum of a likelihood."""

from jaxreg.inference.likelihood import Likelihood, infer
from jaxreg.inference.result import Inference

__all__ = ["Inference", "Likelihood", "infer"]
