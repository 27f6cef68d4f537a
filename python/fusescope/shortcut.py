"""The short way through a call that only computes new tensors, and needs no gradients."""

from collections.abc import Callable, Sequence
from typing import Any

import torch

from fusescope.extents import Sizes
from fusescope.kernels import NativeKernels
from fusescope.runner import Runner
from fusescope.trace import Trace

# From the call's tensors and sizes to what it returns, or to None if this call needs the long way.
Shortcut = Callable[[Sequence[torch.Tensor], Sizes], Any]


def shortcut_for(trace: Trace, forward: Runner) -> Shortcut | None:
    """For a trace with no backward."""
    fusion, kernels, returned = forward.fusion, forward.kernels, trace.outcome.only_results(len(trace.names))
    if (
        not isinstance(kernels, NativeKernels)
        or returned is None
        or kernels.has_checks
        or kernels.adds_floats
    ):
        return None
    is_on_one_device = not forward.elsewhere and all(one.device == trace.device for one in trace.example)
    if not is_on_one_device or trace.fusion.changed or fusion.constants or fusion.draft.seed:
        return None
    # The kernels of a file may be for other strides or sizes than the trace.
    if trace.outcome.result_views or trace.outcome.stranded or kernels.fusion.document != fusion.document:
        return None
    places, names, device = forward.binding.places, kernels.sizes, trace.device
    outputs = fusion.results_from(range(len(fusion.draft.outputs)))
    chosen = [outputs[k] for k in ([returned] if isinstance(returned, int) else returned)]
    first = chosen[0] if isinstance(returned, int) else None
    variants = None

    def call(tensors: Sequence[torch.Tensor], sizes: Sizes) -> Any:
        """The trace has matched the strides."""
        nonlocal variants
        variants = variants or kernels.variants_for(sizes, device)
        arguments: list[Any] = []
        for k in places:
            if tensors[k].is_neg() or tensors[k].is_conj():
                return None
            arguments.append(tensors[k])
        arguments += map(sizes.__getitem__, names)
        made = variants.run(*arguments) or variants.find(*arguments)
        return tuple(map(made.__getitem__, chosen)) if first is None else made[first]

    return call
