"""Finds the first kernel that differs from PyTorch on a model's own data, or first makes a NaN."""

import itertools
import shlex
from collections.abc import Callable, Sequence
from pathlib import Path
from typing import TYPE_CHECKING, Any

import torch
from torch.fx import Node
from torch.utils import _pytree as pytree

from fusescope.backend.eager import RegionCall
from fusescope.backend.origins import module_path, source_line
from fusescope.backend.recording import file_text
from fusescope.backend.region import RegionFusion
from fusescope.errors import CheckError
from fusescope.kernels import save_tensor, size_flags
from fusescope.layouts import copy_of
from fusescope.native import Outputs
from fusescope.places import quoted

if TYPE_CHECKING:
    from fusescope.backend.linking import RegionKernels

# A comparison of two floats may go either way where they are within a rounding of each other.
FLIPPED_SHARE = 1e-5


def is_inexact(tensor: torch.Tensor) -> bool:
    return bool(tensor.is_floating_point() or tensor.is_complex())


def has_nan(tensors: Sequence[Any]) -> bool:
    return any(
        isinstance(one, torch.Tensor)
        and one.layout == torch.strided
        and is_inexact(one)
        and one.isnan().any()
        for one in tensors
    )


def place_of(node: Node) -> str:
    file, line, _ = source_line(node)
    module, place = module_path(node), file and f"{file}:{line}"
    return (module and f" in `{module}`") + (place and f" at {place}{quoted(place)}")


def refuse_new_nan(node: Node, operands: Sequence[torch.Tensor], result: Any) -> None:
    """Of an op that PyTorch has run. Its further results, and those of `empty`, may hold anything."""
    if "empty" not in str(node.target) and has_nan(pytree.tree_leaves(result)[:1]) and not has_nan(operands):
        raise CheckError(f"PyTorch's `{node.target}` makes the first NaN{place_of(node)}")


def wrong_elements(ours: torch.Tensor, eager: torch.Tensor, exact: torch.Tensor) -> torch.Tensor:
    """Those that are much further from the result in f64 than eager's ever are."""
    if not is_inexact(ours):
        wrong = (ours != eager) & (ours != exact)
        return wrong & (wrong.sum() > 4 * (eager != exact).sum() + FLIPPED_SHARE * ours.numel())
    limits = torch.finfo(ours.dtype)
    ours, eager, exact = (
        one.to(torch.complex128 if one.is_complex() else torch.float64) for one in (ours, eager, exact)
    )
    spread = (eager - exact).abs().nan_to_num(0, 0).max()
    # Sums are taken in another order, in f32 or wider.
    summing = 16 * min(limits.eps, torch.finfo(torch.float32).eps) * exact.abs().nan_to_num(0, 0).max()
    is_near = (ours - exact).abs() <= 4 * spread + summing + 2 * limits.eps * exact.abs().nan_to_num(
        0, 0
    ) + limits.tiny
    return ~(is_near | (ours == eager) | (ours == exact) | (ours.isnan() & (eager.isnan() | exact.isnan())))


def fault_in(call: RegionCall, outputs: Outputs, eager: Outputs) -> str:
    """Empty if there is none."""
    results = list(zip(call.fusion.results, call.subgraph.outputs, outputs, strict=True))
    if not all(map(torch.equal, outputs, eager)):
        for (value, node, ours), theirs, exact in zip(results, eager, call.results(in_f64=True), strict=True):
            if (wrong := wrong_elements(ours, theirs, exact)).any():
                first = tuple(wrong.nonzero()[0].tolist())
                return (
                    f"differs from PyTorch in {int(wrong.sum())} of the {wrong.numel()} elements of `{value.name}`: "
                    f"{list(first)} is {ours[first].item()} and not {theirs[first].item()}{place_of(node)}"
                )
    for value, node, ours in results:
        if has_nan([ours]) and not has_nan(call.inputs):
            return f"makes the first NaN, as PyTorch does: it reaches `{value.name}`{place_of(node)}"
    return ""


def save_fault(call: RegionCall, scheduled: str, eager: Outputs, parent: Path) -> str:
    """The flags that open it."""
    fusion = call.fusion
    for count in itertools.count(1):
        folder = parent / f"{fusion.document['name']}_{count}"
        try:
            folder.mkdir(parents=True)
            break
        except FileExistsError:
            continue
    (folder / "pytorch").mkdir()
    (folder / "fusion.json").write_text(file_text(fusion, scheduled), encoding="utf-8")
    for value, tensor in zip(fusion.results, eager, strict=True):
        save_tensor(folder / "pytorch" / f"{value.name}.npy", tensor)
    flags = [str(folder / "fusion.json"), *size_flags(call.sizes)]
    for value, tensor in zip(fusion.draft.inputs, call.inputs, strict=True):
        save_tensor(folder / f"{value.name}.npy", tensor)
        flags.append(f"--input={value.name}={folder / value.name}.npy")
    return shlex.join(flags)


def compared(
    fusion: RegionFusion, scheduled: str, kernels: "RegionKernels", folder: Path
) -> Callable[..., Outputs]:
    def run(*arguments: Any) -> Outputs:
        call = RegionCall(fusion, arguments)
        if fusion.subgraph.overwrites:
            call.inputs = [*map(copy_of, call.inputs)]
        outputs = kernels.run(*arguments) or kernels.find(*arguments)
        eager = call.results()
        if fault := fault_in(call, outputs, eager):
            flags = save_fault(call, scheduled, eager, folder)
            raise CheckError(f"`{fusion.document['name']}` {fault}\nTo see it:\n    fusescope {flags}")
        return outputs

    return run
