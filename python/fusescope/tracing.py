"""Graphs of ATen ops for a call and for its backward, by PyTorch's own tracers and decompositions."""

import warnings
from collections import Counter
from collections.abc import Mapping, Sequence
from typing import Any

import torch
from torch.fx.experimental.proxy_tensor import make_fx
from torch.utils import _pytree as pytree

from fusescope.call import Call
from fusescope.decompositions import decompositions
from fusescope.errors import CaptureError
from fusescope.extents import Extents, expression
from fusescope.source_lines import NotingBackwardLines, NotingLines, note_derivatives, refusing_values

Symbolic = Mapping[str, Mapping[int, str]]


def chosen_axes(
    call: Call, tensors: Sequence[torch.Tensor], symbolic: Symbolic
) -> dict[tuple[int, int], str]:
    """The size's name, by the tensor's position and the axis."""
    chosen = {}
    values: dict[str, int] = {}
    for argument, axes in symbolic.items():
        if argument not in call.names:
            raise CaptureError(f"`symbolic` names `{argument}`, but the tensors are {', '.join(call.names)}")
        position = call.names.index(argument)
        shape = tensors[position].shape
        for axis, name in axes.items():
            if not -len(shape) <= axis < len(shape):
                raise CaptureError(
                    f"`symbolic` names axis {axis} of `{argument}`, which has {len(shape)} axes"
                )
            if not (name.isidentifier() and name.isascii()):
                raise CaptureError(f"a size needs a plain name such as `M`, not {name!r}")
            if shape[axis] < 2:
                raise CaptureError(
                    f"`{name}` is {shape[axis]} in the example; PyTorch keeps only 2 or more symbolic"
                )
            if values.setdefault(name, shape[axis]) != shape[axis]:
                raise CaptureError(f"`{name}` is both {values[name]} and {shape[axis]} in the example")
            chosen[position, axis % len(shape)] = name
    return chosen


def traceable(tensor: torch.Tensor, is_aliased: bool) -> torch.Tensor:
    """A new object, or a tensor given twice would be one input. On `meta`, some ops lose their gradients."""
    if tensor.is_meta:
        return torch.empty_strided(tensor.shape, tensor.stride(), dtype=tensor.dtype, device="cpu")
    if is_aliased:  # Export cannot follow a change to one of two views.
        return tensor.detach().new_empty_strided(tensor.shape, tensor.stride())
    return tensor.detach()


class Forward:
    """The exported call. `placeholders` has one for each of the call's tensors."""

    structure: Any  # Of the results.
    # For each result, where the very same object first stands among the call's tensors and then the results.
    first_places: list[int]

    def __init__(self, call: Call, tensors: Sequence[torch.Tensor], symbolic: Symbolic) -> None:
        class Flat(torch.nn.Module):  # type: ignore[misc]
            def forward(_, tensors: list[torch.Tensor]) -> list[Any]:
                with refusing_values(), NotingLines():
                    results, self.structure = pytree.tree_flatten(call(tensors))
                objects = [id(one) for one in [*tensors, *results]]
                self.first_places = [objects.index(id(one)) for one in results]
                return list(results)

        chosen = chosen_axes(call, tensors, symbolic)
        # An axis of the same length may turn out to be the same size.
        lengths = {tensors[position].shape[axis] for position, axis in chosen}
        shapes = [
            {axis: torch.export.Dim.AUTO for axis, length in enumerate(tensor.shape) if length in lengths}
            for tensor in tensors
        ]

        storages = Counter(tensor.untyped_storage() for tensor in tensors)
        examples = [traceable(tensor, storages[tensor.untyped_storage()] > 1) for tensor in tensors]
        with warnings.catch_warnings(), torch.fx.traceback.preserve_node_meta():
            warnings.simplefilter("ignore", FutureWarning)  # PyTorch's own, about its own code.
            exported = torch.export.export(Flat(), (examples,), dynamic_shapes=(shapes,), strict=False)
            with refusing_values():
                self.program = exported.run_decompositions(decompositions())
        by_name = {node.name: node for node in self.program.graph.find_nodes(op="placeholder")}
        signature = self.program.graph_signature
        self.placeholders = [by_name[name] for name in signature.user_inputs]
        self.constants = {
            by_name[name]: exported.constants[key]
            for name, key in signature.inputs_to_lifted_tensor_constants.items()
        }
        self.extents = self._extents(tensors, chosen)

    def _extents(self, tensors: Sequence[torch.Tensor], chosen: dict[tuple[int, int], str]) -> Extents:
        traced = [[expression(extent) for extent in node.meta["val"].shape] for node in self.placeholders]
        names: dict[Any, str] = {}
        for (position, axis), name in chosen.items():
            symbol = traced[position][axis]
            if not symbol.is_Symbol:
                raise CaptureError(f"`{name}` cannot stay symbolic: the function needs it to be {symbol}")
            if names.setdefault(symbol, name) != name:
                raise CaptureError(
                    f"the function needs `{name}` and `{names[symbol]}` to be equal; give them one name"
                )
        examples = {
            symbol: length
            for shape, tensor in zip(traced, tensors, strict=True)
            for symbol, length in zip(shape, tensor.shape, strict=True)
            if symbol.is_Symbol
        }
        for node, tensor in zip(self.placeholders, tensors, strict=True):
            strides = zip(map(expression, node.meta["val"].stride()), tensor.stride(), strict=True)
            examples |= {symbol: stride for symbol, stride in strides if symbol.is_Symbol}
        return Extents(names, examples)

    def conditions(self) -> list[Any]:
        """What the traces have taken for granted of the sizes, such as the outcome of an `if`."""
        if not self.extents.names:
            return []
        environment = self.placeholders[0].meta["val"].fake_mode.shape_env
        guards = [environment.replace(guard.expr).subs(self.extents.fixed) for guard in environment.guards]
        return [
            guard
            for guard in guards
            if guard.free_symbols and guard.free_symbols <= self.extents.names.keys()
        ]


class Backward:
    """From the call's tensors, and a gradient for each result in `results`, to those of the `wanted` tensors.

    It traces the function itself, not its export, so `no_grad` and a custom backward hold as they do in eager.
    """

    def __init__(self, call: Call, forward: Forward, wanted: Sequence[int], changed: Sequence[int]) -> None:
        examples = [node.meta["val"] for node in forward.placeholders]
        mode = examples[0].fake_mode

        def run(tensors: Sequence[torch.Tensor]) -> tuple[list[torch.Tensor], list[Any]]:
            leaves = [tensor.detach().requires_grad_(k in wanted) for k, tensor in enumerate(tensors)]
            copies = [leaf.clone() if k in changed else leaf for k, leaf in enumerate(leaves)]
            with NotingBackwardLines():
                results = pytree.tree_leaves(call(copies))
            note_derivatives(results)
            for k in changed:
                # A change under `no_grad` leaves the copy's own place in autograd's graph.
                if copies[k].grad_fn is not None and copies[k].grad_fn.name() != "CloneBackward0":
                    raise CaptureError(f"`{call.names[k]}` is changed in place, which no gradient can follow")
            return [leaves[k] for k in wanted], results

        def gradients(*tensors: torch.Tensor) -> Any:
            leaves, results = run(tensors[: len(examples)])
            if not self.results:
                return [None] * len(leaves)
            chosen = [results[k] for k in self.results]
            with refusing_values():
                return list(torch.autograd.grad(chosen, leaves, tensors[len(examples) :], allow_unused=True))

        with (
            torch.enable_grad(),
            torch.fx.traceback.preserve_node_meta(),
            torch.autograd.set_multithreading_enabled(False),
            mode,
            torch._dispatch.python.enable_python_dispatcher(),
        ):
            results = run(examples)[1]
            self.results = [
                k
                for k, result in enumerate(results)
                if forward.first_places[k] == len(examples) + k and getattr(result, "requires_grad", False)
            ]
            given = [*examples, *(results[k].new_empty(results[k].shape) for k in self.results)]
            traced = make_fx(gradients, decompositions(), "symbolic", _allow_non_fake_inputs=True)(*given)
            self.module = make_fx(
                torch.func.functionalize(
                    lambda *tensors: torch.fx.Interpreter(traced).run(*tensors), remove="mutations"
                ),
                decompositions(),
                "symbolic",
                _allow_non_fake_inputs=True,
            )(*given)
        self.placeholders = self.module.graph.find_nodes(op="placeholder")
        self.constants = {
            node: getattr(self.module, node.target) for node in self.module.graph.find_nodes(op="get_attr")
        }
