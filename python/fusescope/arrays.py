"""A trace has a copy of the NumPy array behind `from_numpy`, so a change to either would not reach the other."""

import ctypes
import sys
from collections.abc import Iterator
from traceback import walk_stack
from typing import Any

import numpy
import torch
from torch._subclasses import FakeTensor
from torch.utils import _pytree as pytree

from fusescope.stand_ins import is_real, refusal
from fusescope.state import State

byte_bounds = getattr(numpy.lib, "array_utils", numpy).byte_bounds  # NumPy 2 has moved it.


def bytes_of(tensor: torch.Tensor) -> bytes:
    memory = tensor.untyped_storage()
    return ctypes.string_at(memory.data_ptr(), memory.nbytes())


class SharedArrays:
    def __init__(self, state: State) -> None:
        self.state = state
        self.reals: dict[Any, tuple[torch.Tensor, bytes]] = {}  # By the fake tensor's storage.

    def note(self, op: Any, arguments: Any, result: Any) -> None:
        is_lifted = op is torch.ops.aten.lift_fresh.default and is_real(arguments[0])
        if is_lifted and not arguments[0].untyped_storage().resizable():
            self.reals[result.untyped_storage()] = arguments[0], bytes_of(arguments[0])

    def check(self, op: Any, arguments: Any, keywords: dict[str, Any]) -> None:
        if not self.reals:
            return
        for real, before in self._behind((arguments, keywords)):
            if bytes_of(real) != before:
                raise refusal("a NumPy array has changed since `from_numpy`; change the tensor instead")
        if getattr(getattr(op, "_schema", None), "is_mutable", False):
            for real, _ in self._behind(keywords.get("out", arguments[:1])):
                for name, array in self._arrays():
                    low, high = byte_bounds(array)
                    if low <= real.data_ptr() < high:
                        raise refusal(f"a tensor changes the NumPy array `{name}`; pass the tensor instead")

    def _behind(self, values: Any) -> list[tuple[torch.Tensor, bytes]]:
        memories = [
            one.untyped_storage() for one in pytree.tree_leaves(values) if isinstance(one, FakeTensor)
        ]
        return [self.reals[one] for one in memories if one in self.reals]

    def _arrays(self) -> Iterator[tuple[str, Any]]:
        """Those that the function could read afterwards."""
        named = [(".".join(part.path), part.value) for part in self.state.parts]
        named += [pair for frame, _ in walk_stack(sys._getframe()) for pair in frame.f_locals.items()]
        return (pair for pair in named if isinstance(pair[1], numpy.ndarray))
