"""Brings a call's tensors to the kernels, and their outputs back."""

from collections.abc import Sequence
from typing import Any

import torch

from fusescope.binding import Binding
from fusescope.extents import Sizes
from fusescope.fusion import Fusion
from fusescope.kernels import Kernels
from fusescope.layouts import moved
from fusescope.stages import StagedKernels


def new_seed(device: torch.device, *shape: int) -> torch.Tensor:
    """PyTorch's own kernel draws it, so it follows the generator's seed and offset, in a CUDA graph too."""
    return torch.empty(shape, dtype=torch.int64, device=device).random_(-(2**63), None)


class Runner:
    """Computes the results of a fusion with kernels that cover it. With no outputs it has none."""

    def __init__(
        self,
        fusion: Fusion,
        kernels: Kernels | StagedKernels | None,
        binding: Binding,
        device: torch.device,
        homes: list[Any],
    ) -> None:
        """`homes` has the device of each result."""
        self.fusion, self.kernels, self.binding, self.device = fusion, kernels, binding, device
        self.elsewhere = {k: home for k, home in enumerate(homes) if home not in (None, device)}
        self.constants = [tensor.to(device) for tensor in fusion.constants.values()]
        inputs = dict(zip(kernels.fusion.draft.inputs, binding.places, strict=True)) if kernels else {}
        self.overwritten = (
            [inputs[one] if one else None for one in kernels.fusion.draft.outputs.values()] if kernels else []
        )

    def __call__(self, tensors: Sequence[torch.Tensor], sizes: Sizes, seed: torch.Tensor | None) -> list[Any]:
        if self.kernels is None:
            return self.fusion.results_from([])
        device, sources = self.device, [*tensors, *self.constants, seed]
        inputs = [
            one if one.device == device else moved(one, device)
            for one in map(sources.__getitem__, self.binding.places)
        ]
        outputs = self.kernels(inputs, sizes | self.binding.sizes, device)
        for output, place in zip(outputs, self.overwritten, strict=True):
            if place is not None and sources[place].device != device:
                sources[place].copy_(output)
        results = self.fusion.results_from(outputs)
        for k, home in self.elsewhere.items():
            results[k] = results[k].to(home)
        return results
