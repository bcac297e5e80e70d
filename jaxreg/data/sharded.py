"""Rows that lie on several devices. Each runs the whole solver, and sums are shared."""

from collections.abc import Callable
from dataclasses import dataclass, replace
from typing import Any, Self, TypeVar

import jax
import jax.numpy as jnp
import numpy as np
from jax import lax
from jax.experimental import multihost_utils
from jax.sharding import NamedSharding, PartitionSpec

from jaxreg.arrays import Array
from jaxreg.data.block import Block
from jaxreg.data.device import DeviceDesign
from jaxreg.data.matrix import Matrix

T = TypeVar("T")


def mesh_of(X: Any) -> Any:
    """The mesh over which the rows of a JAX array can be shared out, or None."""
    if not isinstance(X, jax.Array):
        return None
    mesh = jax.typeof(X).sharding.mesh
    shareable = mesh.size > 1 and not mesh.manual_axes and len(X) % mesh.size == 0
    return mesh if shareable else None


def over_shards(function: Callable[..., T], rows: tuple, *whole: Any) -> T:
    """Call `function(rows, *whole)` on each device, with its own share of `rows`."""
    mesh = mesh_of(rows[0])
    by_rows, everywhere = PartitionSpec(mesh.axis_names), PartitionSpec()
    with jax.sharding.use_abstract_mesh(mesh):
        if mesh.explicit_axes:
            rows = jax.sharding.reshard(rows, PartitionSpec(mesh.explicit_axes))
        specs = (by_rows, *[everywhere] * len(whole))
        mapped = jax.shard_map(
            function, in_specs=specs, out_specs=everywhere, check_vma=False
        )
        return mapped(rows, *whole)


def _axes() -> tuple:
    return jax.sharding.get_abstract_mesh().axis_names


@jax.tree_util.register_dataclass
@dataclass(frozen=True)
class ShardedDesign(DeviceDesign):
    """One device's rows, inside `over_shards`. Its sums are over all devices."""

    @classmethod
    def of(cls, X: Array, y: Array, weight: Array | None, fit_intercept: bool) -> Self:
        own = super().of(X, y, weight, fit_intercept)
        shift, scale = own._agreed(own.shift), own._agreed(own.scale)
        return own.reframed(shift, scale).with_rows(X, y, weight)

    def with_rows(self, X: Array, y: Array, weight: Array | None) -> Self:
        own = super().with_rows(X, y, weight)
        return replace(own, total_weight=lax.psum(own.total_weight, _axes()))

    def sample(self, count: int) -> Self:
        rows = super().sample(count)
        return rows.with_rows(rows.X, rows.y, jnp.full(count, self._own_weight / count))

    def typical_target(self, count: int) -> Array:
        return self._agreed(super().typical_target(count))

    def joined(self, values: Array) -> Array:
        return lax.all_gather(values, _axes(), tiled=True)

    def _fold(self, kernel: Callable[[Block], T], cpu_rows: int, floats: int) -> T:
        return lax.psum(super()._fold(kernel, cpu_rows, floats), _axes())

    @property
    def _own_weight(self) -> Array:
        return jnp.asarray(
            len(self.X) if self.weight is None else self.weight.sum(), float
        )

    def _agreed(self, values: Array) -> Array:
        """Those of the last of the devices whose rows weigh most."""
        heaviest = self._own_weight == lax.pmax(self._own_weight, _axes())
        rank = jnp.where(heaviest, lax.axis_index(_axes()), -1)
        return lax.psum(jnp.where(rank == lax.pmax(rank, _axes()), values, 0), _axes())


@dataclass(frozen=True)
class Spread(Matrix):
    """An array sharded by rows, padded so that the devices' shares are equal."""

    array: jax.Array
    places: np.ndarray  # of the real rows
    header: Any = None  # a DataFrame of no rows, if X was one

    @property
    def shape(self) -> tuple[int, int]:  # type: ignore[override]
        return len(self.places), self.array.shape[1]

    @property
    def dtype(self) -> np.dtype:  # type: ignore[override]
        return self.array.dtype

    @property
    def design(self) -> type[ShardedDesign]:
        return ShardedDesign

    def beside(self, values: Array) -> jax.Array:
        """Put a value for each real row with that row. The padding gets zeros."""
        values = np.asarray(values)
        padded = np.zeros((len(self.array), *values.shape[1:]), values.dtype)
        padded[self.places] = values
        sharding: Any = self.array.sharding
        by_rows = NamedSharding(sharding.mesh, PartitionSpec(sharding.spec[0]))
        return jax.make_array_from_callback(padded.shape, by_rows, padded.__getitem__)

    def __getitem__(self, rows: np.ndarray) -> np.ndarray:
        rows, out = self.places[rows], np.zeros((len(rows), self.shape[1]), self.dtype)
        for shard in self.array.addressable_shards:
            start, stop, _ = shard.index[0].indices(len(self.array))
            own = (start <= rows) & (rows < stop)
            out[own, shard.index[1]] = shard.data[rows[own] - start]
        if self.array.is_fully_addressable:
            return out
        return multihost_utils.process_allgather(out).sum(axis=0)

    def __matmul__(self, coef: np.ndarray) -> np.ndarray:
        with jax.enable_x64(True):
            scores = jnp.matmul(self.array, coef, precision="highest")
            return multihost_utils.process_allgather(scores, tiled=True)[self.places]
