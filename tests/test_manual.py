import doctest
import inspect
import re
from pathlib import Path

import numpy as np
import pytest

import jaxreg

REFERENCE = (Path(__file__).parent.parent / "docs" / "api.md").read_text("utf-8")
MODULES = [getattr(jaxreg, name) for name in jaxreg.__all__]
MODULES = [jaxreg, *filter(inspect.ismodule, MODULES)]


@pytest.mark.parametrize("module", MODULES, ids=lambda module: module.__name__)
def test_each_public_name_is_listed_and_has_an_example(module):
    for name in module.__all__:
        assert re.search(rf"[`.]{name}[`(]", REFERENCE), name
        value = getattr(module, name)
        if inspect.isfunction(value) or inspect.isclass(value):
            assert ">>>" in value.__doc__, name


def test_the_examples_of_classes_that_go_by_their_public_name():
    """doctest passes over these, since their `__module__` is not their file's."""
    public, runner = (
        {n: getattr(jaxreg, n) for n in jaxreg.__all__},
        doctest.DocTestRunner(),
    )
    for name, value in public.items():
        if getattr(value, "__module__", None) == "jaxreg":
            names = public | {"np": np}
            runner.run(
                doctest.DocTestParser().get_doctest(value.__doc__, names, name, None, 0)
            )
    assert runner.tries > 20
    assert runner.failures == 0
