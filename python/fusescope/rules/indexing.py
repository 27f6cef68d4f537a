"""Reads and writes where an index says."""

from typing import Any

import sympy
import torch

from fusescope.draft import Value
from fusescope.errors import Untranslatable
from fusescope.inference import but
from fusescope.rules.precision import converted, rounded, working_type
from fusescope.rules.site import Site, rule, rule_for_each


def with_an_axis(site: Site, x: Value) -> Value:
    """PyTorch indexes a tensor of rank 0 as if it had one."""
    return site.reshaped(x, x.shape or [1])


@rule("index_select")
def index_select(site: Site, x: Value, dim: int, index: Value) -> Value:
    index = site.reshaped(index, [sympy.prod(index.shape)])
    return site.reshaped(site.op("index_select", with_an_axis(site, x), index, axis=dim), site.shape)


@rule("embedding")
def embedding(site: Site, table: Value, index: Value, *_: Any, **__: Any) -> Any:
    return index_select(site, table, 0, index)


def merged_index(site: Site, x: Value, indices: list[Value | None]) -> tuple[Value, int, Value]:
    """Indices into neighbouring axes become one index into those axes, merged.

    It gives `x` with the merged axes, that axis and the index.
    """
    given = {axis: index for axis, index in enumerate(indices) if index}
    first, last = min(given), max(given)
    if last - first >= len(given) or any(
        one.dtype not in (torch.int32, torch.int64) for one in given.values()
    ):
        raise Untranslatable
    merged = None
    for axis, index in given.items():
        extent = x.shape[axis]
        place = site.op("where", site.op("lt", index, 0), site.op("add", index, extent), index)
        if merged:
            # Too large an index must be reported, not land in the next row.
            inside = site.op("logical_and", site.op("ge", place, 0), site.op("lt", place, extent))
            before = site.op("mul", converted(site, merged, torch.int64), extent)
            place = site.op("where", inside, site.op("add", before, converted(site, place, torch.int64)), -1)
        merged = place
    assert merged
    flat = [*x.shape[:first], sympy.prod(x.shape[first : last + 1]), *x.shape[last + 1 :]]
    return site.reshaped(x, flat), first, merged


@rule("index")
def subscript(site: Site, x: Value, indices: list[Value | None]) -> Any:
    return index_select(site, *merged_index(site, x, indices))


@rule("index_put _unsafe_index_put")
def put(site: Site, x: Value, indices: list[Value | None], values: Value, accumulate: bool = False) -> Any:
    x, axis, index = merged_index(site, x, indices)
    count = sympy.prod(index.shape)
    places, rows = [*x.shape[:axis], *index.shape, *x.shape[axis + 1 :]], but(x.shape, axis, count)
    source = site.reshaped(site.expanded(converted(site, values, site.dtype), places), rows)
    index = site.expanded(site.reshaped(index, but([1] * len(rows), axis, count)), rows)
    return scatter("scatter_add" if accumulate else "scatter", site, x, axis, index, source)


@rule("gather")
def gather(site: Site, x: Value, dim: int, index: Value, sparse_grad: bool = False) -> Value:
    return site.reshaped(
        site.op("gather", with_an_axis(site, x), with_an_axis(site, index), axis=dim), site.shape
    )


@rule_for_each("scatter scatter_add")
def scatter(kind: str, site: Site, x: Value, dim: int, index: Value, source: Any) -> Value:
    if 0 not in index.shape:
        dtype = working_type(kind, site.dtype)
        [source] = rounded(site, site.dtype, [source])
        source = source if isinstance(source, int | float) else converted(site, source, dtype)
        x = site.op(
            kind, with_an_axis(site, converted(site, x, dtype)), with_an_axis(site, index), source, axis=dim
        )
    return site.reshaped(x, site.shape)
