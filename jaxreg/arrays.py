"""One source for two ways of running: at once in NumPy, or staged by JAX.

Solvers are written against `xp` and the control flow below. While JAX is tracing,
these are `jax.numpy` and `lax`, so a whole solve becomes one program on the device.
Otherwise they are NumPy and Python, which need no compilation and can drive passes
over data that JAX never copies.
"""

import math
from collections.abc import Callable
from functools import wraps
from itertools import count
from typing import Any, TypeAlias, TypeVar

import jax
import jax.numpy as jnp
import numpy as np
from jax import lax
from jax.custom_batching import sequential_vmap
from jax.experimental.xla_metadata import set_xla_metadata
from jax.extend.core import get_opaque_trace_state

Array: TypeAlias = Any  # a NumPy array, a JAX array or a tracer
T = TypeVar("T")

# No calls to YNNPACK, and short sums left whole, so that they are vectorised.
ONE_KERNEL = {
    "xla_cpu_experimental_ynn_fusion_type": "",
    "xla_disable_hlo_passes": "tree_reduction_rewriter",
}

KEPT_PROGRAMS = 100

with jax.core.eval_context():
    _NO_TRACE = get_opaque_trace_state()


def tracing() -> bool:
    """Whether the caller runs under `jit`, `vmap` or another transformation."""
    return get_opaque_trace_state() != _NO_TRACE


class _Namespace:
    def __getattribute__(self, name: str) -> Any:
        return getattr(jnp if tracing() else np, name)


xp: Any = _Namespace()


def widest_float() -> np.dtype:
    """float64, unless a user's own trace has it switched off."""
    return jax.dtypes.canonicalize_dtype(np.float64)


def while_loop(going: Callable[[T], Array], step: Callable[[T], T], state: T) -> T:
    if tracing():
        return lax.while_loop(going, step, state)
    while going(state):
        state = step(state)
    return state


def when(needed: Array, update: Callable[[T], T], value: T) -> T:
    """Return `update(value)` if it is needed, and `value` otherwise.

    This is a loop of at most one turn, because `vmap` makes `lax.cond` run both
    branches always, and skips a loop that no member of the batch needs.
    """
    return while_loop(
        lambda state: state[0],
        lambda state: (np.False_, update(state[1])),
        (needed, value),
    )[1]


def scan(step: Callable[[Any, Array], tuple[Any, T]], carry: Any, values: Array) -> T:
    """Return the stacked outputs of `step`, as `lax.scan` does."""
    if tracing():
        return lax.scan(step, carry, values)[1]
    outputs = []
    for value in values:
        carry, output = step(carry, value)
        outputs.append(output)
    return jax.tree.map(lambda *rows: np.stack(rows), *outputs)


def select(condition: Array, chosen: T, otherwise: T) -> T:
    """`where` for two trees of arrays."""
    if not tracing():
        return chosen if condition else otherwise
    return jax.tree.map(lambda a, b: jnp.where(condition, a, b), chosen, otherwise)


def put(array: Array, index: Array, value: Array) -> Array:
    """Return `array` with `value` at `index`. NumPy changes it in place."""
    if tracing():
        return array.at[index].set(value.astype(array.dtype))
    array[index] = value
    return array


def jit(function: Callable[..., T], **options: Any) -> Callable[..., T]:
    """`jax.jit` that forgets old programs. JAX keeps thousands, at megabytes each."""
    traces = count(1)

    @wraps(function)
    def counted(*arguments: Any) -> T:
        if next(traces) % KEPT_PROGRAMS == 0:
            compiled.clear_cache()
        return function(*arguments)

    compiled: Any = jax.jit(counted, **options)
    return compiled


def jit_for_cpu(
    function: Callable[..., T], small: bool = False, **options: Any
) -> Callable[..., T]:
    """Compile a whole program for the CPU, in which `one_kernel` may be used."""
    flags: dict[str, Any] = dict(ONE_KERNEL)
    if small and jax.__version_info__ < (0, 11):  # it compiles in half the time
        flags["xla_cpu_use_fusion_emitters"] = False
    return jit(function, compiler_options=flags, **options)


def lapack_call(function: Callable[..., Any], *arrays: Array, **options: Any) -> Any:
    """Call a factoring or a solve, which under `vmap` may have to go one by one.

    In jaxlib 0.10 a batch waits for the CPU's other threads, so as many batches at
    once as there are cores wait for ever.
    """
    if tracing() and jax.__version_info__ < (0, 11) and jax.default_backend() == "cpu":
        return sequential_vmap(lambda *each: function(*each, **options))(*arrays)
    return function(*arrays, **options)


def one_kernel(loop: Callable[[], T]) -> T:
    """Run a loop of simple arithmetic as one CPU kernel, and not one for each step.

    That makes short steps up to 30 times as fast. The kernel can call no library, so
    it must hold no matrix product, factoring or scatter. XLA aborts on an input that
    the kernel does not use, so the loop closes over its inputs and takes no others.
    """
    result = jax.jit(loop)()
    return set_xla_metadata(result, xla_cpu_small_call="true", inlineable="false")


def add(left: T, right: T) -> T:
    """Add two trees of arrays."""
    return jax.tree.map(lambda a, b: a + b, left, right)


def widen(tree: T) -> T:
    """Cast partial sums up, so that adding many of them loses nothing."""
    return jax.tree.map(lambda a: xp.asarray(a, widest_float()), tree)


def sum_rows(values: Array, dtype: Any = None) -> Array:
    """`values.sum(axis=0)`, which NumPy does ten times as slowly on short rows."""
    if tracing() or values.size == len(values):
        return values.sum(axis=0, dtype=dtype)
    ones = np.ones(len(values), dtype or values.dtype)
    shape = values.shape[1:]
    return (ones @ values.reshape(len(values), math.prod(shape))).reshape(shape)


def map_rows(function: Callable[[Any], T], tree: Any) -> T:
    """Apply `function` along the first axis of a tree of arrays, as `vmap` does."""
    if tracing():
        return jax.vmap(function)(tree)
    leaves, structure = jax.tree.flatten(tree)
    slices = (jax.tree.unflatten(structure, row) for row in zip(*leaves, strict=True))
    results = map(function, slices)
    return jax.tree.map(lambda *rows: np.stack(rows), *results)
