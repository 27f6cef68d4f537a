"""Runs a fusion with boundaries: PyTorch runs those, and the ops between them are fusions of their own."""

from collections.abc import Callable, Iterable, Sequence
from typing import Any

import sympy
import torch
from torch.utils import _pytree as pytree

from fusescope.draft import Draft, Op, Value
from fusescope.extents import Sizes
from fusescope.fusion import Fusion, row_major
from fusescope.kernels import Kernels
from fusescope.layouts import laid_out, moved

# A later stage had better make these again than have them stored.
CHEAP = ("expand", "broadcast", "squeeze", "reshape", "permute", "slice", "full", "iota")


def levels_of(draft: Draft) -> dict[Value, int]:
    """The most boundaries on a way from the inputs to each tensor."""
    levels = dict.fromkeys(draft.inputs, 0)
    needed = {*draft.written, *draft.boundaries}
    for op in filter(needed.__contains__, draft.ops.values()):
        level = max(map(levels.__getitem__, op.tensors()), default=0) + op.is_boundary
        levels |= dict.fromkeys(op.results, level)
    return levels


class Stage(Fusion):
    """It computes `wanted` from what is `stored`, which has the example of each tensor as it lies there."""

    def __init__(
        self, whole: Fusion, stored: dict[Value, Any], wanted: dict[Value, Any], is_last: bool
    ) -> None:
        draft = self.draft = Draft(whole.draft.extents)
        copies = {value: draft.input(value.name, example) for value, example in stored.items()}
        originals = {copy: value for value, copy in copies.items()}
        for op in whole.draft.written:
            if all(one in copies for one in op.tensors()) and not all(one in copies for one in op.results):
                operands = [copies[one] if isinstance(one, Value) else one for one in op.operands]
                copy = draft.ops[op] = Op(op.kind, operands, op.attributes, origin=op.origin)
                copy.results = [Value(one.dtype, one.shape, copy, one.name) for one in op.results]
                for result, own in zip(op.results, copy.results, strict=True):
                    copies.setdefault(result, own)
        for value, example in wanted.items():
            old = whole.draft.outputs.get(value) if is_last else None
            output = draft.output(copies[value], example, value.name, old and copies[old])
            if value in whole.draft.checks:
                draft.checks[output] = whole.draft.checks[value]
        self.document = draft.finish(whole.document["name"])
        self.reads, self.gives = [originals[one] for one in draft.inputs], list(wanted)


class StagedKernels:
    """It is called as `Kernels` are. Inputs are overwritten last, when no boundary or check can fail."""

    def __init__(self, fusion: Fusion, kernels_for: Callable[[Fusion], Kernels]) -> None:
        fusion.refuse_unrunnable()
        self.fusion, self.draft, self.levels = fusion, fusion.draft, levels_of(fusion.draft)
        last = max(self.levels.values())
        stored = {value: value.example for value in self.draft.inputs}
        self.steps: list[Op | tuple[Stage, Kernels]] = []
        for level in range(last + 1):
            wanted = self._wanted(level, level == last)
            if wanted:
                stage = Stage(fusion, stored, wanted, level == last)
                self.steps.append((stage, kernels_for(stage)))
            stored |= {
                value: one for value, one in wanted.items() if self.draft.stride_order(one) is not None
            }
            for op in self.draft.boundaries:
                if self.levels[op.results[0]] == level + 1:
                    self.steps.append(op)
                    stored |= {value: value.example for value in op.results}
        last_uses = {value: k for k, step in enumerate(self.steps) for value in reads_of(step)}
        self.unneeded: list[list[Value]] = [[] for _ in self.steps]
        for value in last_uses.keys() - {
            *fusion.results,
            *(one for one, old in self.draft.outputs.items() if old),
        }:
            self.unneeded[last_uses[value]].append(value)

    def _carried(self, level: int) -> Iterable[Value]:
        """What later stages read of this one."""
        pending = [
            one for op in self.draft.written if self.levels[op.results[0]] > level for one in op.tensors()
        ]
        seen: set[Value] = set()
        while pending:
            value = pending.pop()
            if value in seen or not value.maker or value.maker.is_boundary or self.levels[value] != level:
                continue
            seen.add(value)
            if value.example is None or value.maker.kind in CHEAP:
                pending += value.maker.tensors()
            else:
                yield value

    def _wanted(self, level: int, is_last: bool) -> dict[Value, Any]:
        operands = {one for op in self.draft.boundaries for one in op.tensors()}
        wanted = {value: row_major(value.example) for value in self._carried(level)}
        for value, old in self.draft.outputs.items():
            if (old and is_last) or (self.levels[value] == level and (not old or value in operands)):
                wanted[value] = value.example
        return wanted

    def prepare(self, device: torch.device) -> None:
        for step in self.steps:
            if not isinstance(step, Op):
                step[1].prepare(device)

    def __call__(self, inputs: Sequence[torch.Tensor], sizes: Sizes, device: torch.device) -> list[Any]:
        """None for an output that only a boundary reads."""
        known = dict(zip(self.draft.inputs, inputs, strict=True))
        for step, unneeded in zip(self.steps, self.unneeded, strict=True):
            if isinstance(step, Op):
                self._run_boundary(step, known, sizes, device)
            else:
                stage, kernels = step
                known |= zip(
                    stage.gives, kernels([known[one] for one in stage.reads], sizes, device), strict=True
                )
            for value in unneeded:
                del known[value]
        return [known.get(value) for value in self.draft.outputs]

    def _run_boundary(
        self, op: Op, known: dict[Value, torch.Tensor], sizes: Sizes, device: torch.device
    ) -> None:
        extents = self.draft.extents

        def argument(part: Any) -> Any:
            if isinstance(part, Value):
                return known[part].to(part.example.device)
            return extents.at(part, sizes) if isinstance(part, sympy.Expr) else part

        def run(function: Any, arguments: Any, keywords: Any) -> Any:
            with torch.no_grad(), torch._C._DisableAutocast():
                return function(*pytree.tree_map(argument, arguments), **pytree.tree_map(argument, keywords))

        made = [one for one in pytree.tree_leaves(run(*op.call)) if isinstance(one, torch.Tensor)]
        for value, tensor in zip(op.results, made, strict=True):
            example = value.example
            shape, strides = (
                [extents.at(extents.of(one), sizes) for one in part]
                for part in (example.shape, example.stride())
            )
            known[value] = laid_out(
                moved(tensor.resolve_conj().resolve_neg(), device), example.dtype, shape, strides
            )
        for value in op.results:
            for effect in self.draft.effects.get(value, ()):
                run(*effect)


def reads_of(step: Op | tuple[Stage, Kernels]) -> list[Value]:
    return step.tensors() if isinstance(step, Op) else step[0].reads
