"""What a traced call returned and what it changed in Python, to be done again with real tensors."""

import io
import pickle
import re
import types
from collections.abc import Callable, Sequence
from typing import Any, NamedTuple

import torch
from torch._subclasses import FakeTensor
from torch.fx.experimental.symbolic_shapes import free_unbacked_symbols

from fusescope.errors import CaptureError
from fusescope.extents import expression, is_symbolic
from fusescope.holders import is_transparent, read_cell, write_attributes
from fusescope.loans import Loan, Owner, Owners, storage_in
from fusescope.overlap import layout_of
from fusescope.stand_ins import is_real
from fusescope.state import Change, State
from fusescope.value_text import UNKNOWN_TEXT

Number = tuple[type, Any]  # With its expression in the sizes.
FAKES_OWN = {*dir(FakeTensor), *FakeTensor.__annotations__}


class View(NamedTuple):
    """Among the call's tensors and then the results, one that shares the memory of another."""

    place: int
    base: int
    layout: slice  # Of the numbers: the offset, the shape and the strides.


def laid_over(base: torch.Tensor, layout: Sequence[int]) -> tuple[Sequence[int], Sequence[int], int]:
    """The arguments of `as_strided`."""
    rank = len(layout) // 2
    return layout[1 : rank + 1], layout[rank + 1 :], base.storage_offset() + layout[0]


class Outcome:
    """A pickle, in which tensors, sizes and the objects that were there before are left to be filled in."""

    def __init__(self, returned: Any, changes: Sequence[Change], state: State, given: Sequence[Any]) -> None:
        """`given` has each of the call's tensors with its stand-in."""
        self.results: list[torch.Tensor] = []  # The new tensors. The tracer takes them away.
        self.numbers: list[Number] = []
        self.reshaped: list[View] = []
        self.leaves: list[int] = []  # The results that the function has made require a gradient.
        self.recorded: list[int] = []  # Those that have a gradient, if only for a leaf within the function.
        # Views of one tensor that are apart at the traced sizes. Each has the size of an element, and its layout.
        self.apart: list[list[tuple[int, slice]]] = []
        self.kept: list[Any] = []
        self.loans: list[tuple[int, Loan, slice]] = []  # Each with its result's place, and its layout.
        self.owners = Owners(state)  # The tracer takes it away.
        batches: list[Any] = [changes]
        places = {id(one): k for k, pair in enumerate(given) for one in pair}

        def reference(value: Any) -> tuple[int, int] | None:
            if isinstance(value, torch.Tensor) and (id(value) in places or id(value) not in state.by_id):
                if id(value) not in places:
                    places[id(value)] = len(given) + len(self.results)
                    self._add_result(value, places[id(value)], state)
                    names = sorted(state.assigned.intersection(vars(value)) - FAKES_OWN)
                    if tags := {name: vars(value)[name] for name in names}:
                        batches.append([(write_attributes, value, tags)])
                return 0, places[id(value)]
            if isinstance(value, Owner):
                return 1 if value.is_part else 5, value.place
            if id(value) in state.by_id:
                return 1, state.by_id[id(value)].place
            if id(value) in state.scopes:
                return 1, state.scopes[id(value)].place
            if isinstance(value, str):
                refuse_text_of_values(value, state.item_place)
            if is_symbolic(value) and free_unbacked_symbols(value):
                if not hasattr(value, "taken_from") or not (source := reference(value.taken_from)):
                    raise CaptureError(
                        f"{state.item_place}a number that is computed from a tensor's values outlives the call; "
                        "compute with the tensor, and call `item` last"
                    )
                return 4, source[1]
            if is_symbolic(value):
                return 2, self.add_numbers([value]).start
            if isinstance(value, types.FunctionType):
                refuse_closure_over_tensor(value)
            elif is_transparent(type(value)) or isinstance(value, int | float | str | bytes):
                return None
            self.kept.append(value)
            return 3, len(self.kept) - 1

        file = io.BytesIO()
        try:
            methods = {"persistent_id": reference, "reducer_override": self.owners.reduced}
            writer = type(
                "Writer", (pickle.Pickler,), {name: staticmethod(one) for name, one in methods.items()}
            )(file)
            writer.dump(returned)
            for batch in batches:  # It grows with the attributes of each new tensor.
                writer.dump(batch)
        except (pickle.PicklingError, TypeError) as error:
            raise CaptureError(f"the function returns or stores what cannot be made again: {error}") from None
        self.pickled = file.getvalue()
        items = returned if type(returned) is tuple else [returned]
        self.returned: int | list[int] | None = None  # If it is a tensor or a tuple of them, their places.
        if items and all(isinstance(one, torch.Tensor) and id(one) in places for one in items):
            self.returned = [places[id(one)] for one in items] if items is returned else places[id(returned)]
        self.changes_objects = any(batches)
        self.batch_count = len(batches)
        self.memories = self.owners.snapshots()

    def _add_result(self, tensor: torch.Tensor, place: int, state: State) -> None:
        if isinstance(tensor, torch.nn.Parameter):
            raise CaptureError(
                f"{state.calls['Parameter']}the function makes a parameter; call it once before it is captured"
            )
        if tensor.is_leaf and tensor._backward_hooks:
            raise CaptureError(
                f"{state.calls['register_hook']}a leaf with a hook outlives the call; register the hook outside"
            )
        self.results.append(tensor)
        if tensor.requires_grad and tensor.is_leaf and torch.is_grad_enabled():
            self.leaves.append(place)
        elif tensor.requires_grad and torch.is_grad_enabled():
            self.recorded.append(place)

    def add_numbers(self, numbers: Sequence[Any]) -> slice:
        kinds = {torch.SymFloat: float, torch.SymBool: bool}
        self.numbers += [(kinds.get(type(one), int), expression(one)) for one in numbers]
        return slice(len(self.numbers) - len(numbers), len(self.numbers))

    def view(self, place: int, tensor: torch.Tensor, base: int) -> View:
        return View(place, base, self.add_numbers(layout_of(tensor)))

    def lend(self, rehearsed: Sequence[Loan | None], first: int) -> None:
        """`rehearsed` is for the results that are fake, and `first` is the place of the first result."""
        remaining = iter(rehearsed)
        for k, result in enumerate(self.results):
            loan = self.owners.loan(result, result) if is_real(result) else next(remaining, None)
            if not loan:
                continue
            layout = layout_of(result)
            if loan.layout and any(map(is_symbolic, layout)):
                raise CaptureError("a view of a strided NumPy array has a symbolic size; pass it as a tensor")
            self.loans.append((first + k, loan, self.add_numbers(loan.layout or layout)))

    def only_results(self, first: int) -> int | list[int] | None:
        """Those that it returns, alone or as a tuple, if that is all that it does. `first` is the place of the first."""
        if (
            self.returned is None
            or self.changes_objects
            or self.loans
            or self.recorded
            or self.leaves
            or self.reshaped
        ):
            return None
        if isinstance(self.returned, int):
            return self.returned - first if self.returned >= first else None
        return [place - first for place in self.returned] if min(self.returned) >= first else None

    def repeat(
        self, inputs: list[torch.Tensor], results: Sequence[Any], parts: list[Any], numbers: list[Any]
    ) -> Any:
        tensors = [*inputs, *results]
        memories = list(map(bytearray, self.memories))
        for place, loan, layout in self.loans:
            storage = storage_in((parts if loan.owner.is_part else memories)[loan.owner.place], loan)
            tensors[place] = storage.as_strided(*laid_over(storage, numbers[layout]))
        for place in self.recorded:
            if not tensors[place].requires_grad:
                tensors[place] = tensors[place].detach().requires_grad_().clone()
        for place in self.leaves:
            tensors[place] = tensors[place].detach().requires_grad_()
        for place, _, layout in self.reshaped:
            tensors[place].as_strided_(*laid_over(tensors[place], numbers[layout]))
        reader = Reader(io.BytesIO(self.pickled))
        reader.sources = tensors, parts, numbers, self.kept, (), memories
        returned = reader.load()
        for _ in range(self.batch_count):
            for write, holder, now in reader.load():
                write(holder, now)
        return returned


class Reader(pickle.Unpickler):
    sources: Sequence[Sequence[Any]]

    def persistent_load(self, reference: tuple[int, int]) -> Any:
        kind, place = reference
        return self.sources[0][place].item() if kind == 4 else self.sources[kind][place]


def refuse_text_of_values(text: str, item_place: str) -> None:
    """PyTorch spells a number that it does not know as `u0` or `zuf0`."""
    found = re.search(UNKNOWN_TEXT.format("([^<>]*)"), text)
    if found or (item_place and re.search(r"\b(u|zuf)\d+\b", text)):
        raise CaptureError(
            f"{found[1] if found else item_place}text that is made of a tensor's values outlives the call; "
            "keep the tensor, and make the text outside"
        )


def refuse_closure_over_tensor(function: Callable[..., Any]) -> None:
    held = [read_cell(cell)[0] for cell in function.__closure__ or ()] + list(function.__defaults__ or ())
    if any(
        isinstance(one, torch.Tensor) or is_symbolic(one) for one in torch.utils._pytree.tree_leaves(held)
    ):
        code = function.__code__
        raise CaptureError(
            f"{code.co_filename}:{code.co_firstlineno}: this function outlives the call, and holds a tensor of it"
        )
