"""The types in which PyTorch computes, and its conversions. No rule leaves either to the program's promotion."""

import functools
import math
from collections.abc import Collection, Sequence
from typing import Any

import torch

from fusescope.draft import Value
from fusescope.errors import Untranslatable
from fusescope.inference import BOOL, FLOAT, FP8, INTEGER, category, operand_type, promoted, takes
from fusescope.rules.site import Site

# The least `f32` that rounds to more than the type's largest number.
FP8_OVERFLOWS = {torch.float8_e5m2: 61440.0, torch.float8_e4m3fn: 464 + 2.0**-15}


def wide_type(dtype: torch.dtype) -> torch.dtype:
    """PyTorch's `opmath` type."""
    return torch.float32 if dtype.is_floating_point and dtype.itemsize < 4 else dtype


def working_type(kind: str, dtype: torch.dtype) -> torch.dtype:
    """`dtype`, or one that holds all its values if the op does not take it."""
    return dtype if takes(kind, dtype) else torch.int32 if dtype == torch.bool else wide_type(dtype)


def common_type(*operands: Any) -> torch.dtype:
    """For the ops whose result does not show it, such as comparisons."""
    operands = tuple(1.0 if isinstance(one, Value) and one.is_number else one for one in operands)
    narrow = [one.dtype for one in operands if isinstance(one, Value) and category(one.dtype) == FP8]
    return promoted(operands, torch.get_default_dtype()) or narrow[0]


def number_as(number: float, dtype: torch.dtype) -> float:
    if category(dtype) == BOOL:
        return bool(number)
    if category(dtype) == INTEGER:
        if not math.isfinite(number):
            raise Untranslatable
        least, bits = torch.iinfo(dtype).min, torch.iinfo(dtype).bits
        return int((int(number) - least) % 2**bits + least)
    return float(torch.tensor(float(number), dtype=torch.float64, device="cpu").to(dtype.to_real()))


def filled(site: Site, shape: list[Any], value: Any, dtype: torch.dtype) -> Value:
    if not isinstance(value, int | float):
        return site.expanded(converted(site, value, dtype), shape)
    full = site.op("full", shape=shape, value=number_as(value, dtype), dtype=working_type("full", dtype))
    return converted(site, full, dtype)


def converted(site: Site, x: Any, dtype: torch.dtype) -> Value:
    """A tensor, a size or a number, as a tensor of this type."""
    if isinstance(x, int | float):
        return filled(site, [], x, dtype)
    if isinstance(x, Value) and x.dtype == dtype:
        return x
    if isinstance(x, Value) and x.dtype.is_complex and dtype == torch.bool:
        return site.op("ne", x, 0)  # A cast would look at the real part only.
    result = site.op("cast", x, dtype=dtype)
    if dtype not in FP8_OVERFLOWS or saturates(dtype) or bound_of(x) < FP8_OVERFLOWS[dtype]:
        return result
    # A cast saturates. The bits that follow those of the largest number are PyTorch's infinity or NaN.
    overflows = site.op("ge", site.op("abs", converted(site, x, torch.float32)), FP8_OVERFLOWS[dtype])
    return site.op(
        "bitcast", site.op("add", site.op("bitcast", result, dtype=torch.uint8), overflows), dtype=dtype
    )


@functools.cache
def saturates(dtype: torch.dtype) -> bool:
    """For e4m3, it depends on PyTorch's version."""
    return math.isfinite(number_as(math.inf, dtype))


def bound_of(x: Any) -> float:
    """Of the magnitude, where the ops before show one. Quantizing code clamps before it casts."""
    if not isinstance(x, Value):
        return math.inf
    if (clamp := x.made_by("clamp")) and all(isinstance(one, int | float) for one in clamp.operands[1:]):
        return max(abs(number_as(one, x.dtype)) for one in clamp.operands[1:])
    return abs(full.attributes["value"]) if (full := x.made_by("full")) else math.inf


def rounded(
    site: Site, dtype: torch.dtype, operands: Sequence[Any], unrounded: Collection[int] = ()
) -> list[Any]:
    """Operands with the values that they have in `dtype`, for arithmetic in its wide type.

    Those at the places `unrounded` go straight to the wide type if they are scalars.
    """

    def one_rounded(place: int, x: Any) -> Any:
        is_narrow = wide_type(dtype) != dtype and not (place in unrounded and is_scalar(x))
        if not isinstance(x, int | float):
            return converted(site, x, dtype) if is_narrow else x
        if category(dtype) < FLOAT or (is_narrow and number_as(x, dtype) != x):
            return number_as(x, dtype)
        return x if -(2**63) <= x < 2**63 else float(x)

    return [one_rounded(place, x) for place, x in enumerate(operands)]


def is_scalar(x: Any) -> bool:
    return not isinstance(x, Value) or not x.shape


def computed(
    site: Site, kind: str, dtype: torch.dtype, *operands: Any, unrounded: Collection[int] = ()
) -> Value:
    """An elementwise op on operands that PyTorch converts to `dtype`, with only the casts that this needs."""
    condition, operands = (operands[:1], operands[1:]) if kind == "where" else ((), operands)
    given = rounded(site, dtype, operands, unrounded)
    if any(isinstance(one, Value) and one.dtype != dtype for one in given):
        dtype = wide_type(dtype)  # Or the program would round that scalar.
    else:  # It converts tensors as PyTorch does.
        given = [own if isinstance(own, Value) else one for own, one in zip(operands, given, strict=True)]
    dtype = working_type(kind, dtype)
    if operand_type(kind, [*condition, *given]) != dtype:
        places = [k for k, one in enumerate(given) if isinstance(one, Value)] or [0]
        given = [converted(site, one, dtype) if k in places else one for k, one in enumerate(given)]
    return site.op(kind, *condition, *given)
