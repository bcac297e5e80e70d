import os

import jax
import pytest
from helpers import ROUTES

# Test processes share one GPU, so none may reserve most of its memory.
os.environ.setdefault("XLA_PYTHON_CLIENT_PREALLOCATE", "false")
# Most of the tests' time goes to compiling programs that run once, so skip the polish.
QUICK = "--xla_backend_optimization_level=0"
if jax.__version_info__ < (0, 11):
    QUICK += " --xla_cpu_use_fusion_emitters=false"
os.environ.setdefault("XLA_FLAGS", QUICK)
jax.config.update("jax_num_cpu_devices", 4)


def pytest_report_header():
    return f"jax {jax.__version__} on {jax.devices()[0].device_kind}"


@pytest.fixture(params=ROUTES)
def fit(request):
    """`jaxreg.fit` by each route: NumPy input, and under `jit` on JAX's device."""
    return ROUTES[request.param]


@pytest.fixture
def compilations():
    """A list that grows by one for each program that XLA compiles."""
    events = []

    def listen(event, seconds, **_):
        if event == "/jax/core/compile/backend_compile_duration":
            events.append(seconds)

    jax.clear_caches()
    jax.monitoring.register_event_duration_secs_listener(listen)
    yield events
    jax.monitoring.unregister_event_duration_listener(listen)
