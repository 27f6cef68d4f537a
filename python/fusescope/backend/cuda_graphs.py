"""`mode="reduce-overhead"`: PyTorch's trees of CUDA graphs record our functions, as they do Inductor's."""

import warnings
from collections.abc import Callable, Sequence
from typing import Any

import torch
from torch._dynamo.backends import cudagraphs
from torch._inductor import cudagraph_trees
from torch._inductor.cudagraph_utils import check_multiple_devices_or_any_cpu_nodes, get_placeholder_info
from torch._inductor.utils import count_tangents, get_first_incompatible_cudagraph_node

Run = Callable[[list[Any]], Any]


def obstacle_in(module: torch.fx.GraphModule) -> str | None:
    if node := get_first_incompatible_cudagraph_node(module):
        return f"`{node.target}` cannot be recorded"
    return check_multiple_devices_or_any_cpu_nodes(cudagraphs.get_device_node_mapping(module))  # type: ignore[no-any-return]


class CudaGraphs:
    """For the forward and the backward of one of Dynamo's graphs."""

    def __init__(self) -> None:
        self.device: int | None = None  # That of the forward, if it is recorded.

    def of(self, run: Run, module: torch.fx.GraphModule, examples: Sequence[Any], kind: str) -> Run:
        is_backward = kind == "backward"
        if is_backward and self.device is None:
            return run
        if obstacle := obstacle_in(module):
            warnings.warn(f"a graph runs with no CUDA graph: {obstacle}", stacklevel=1)
            return self._unrecorded_backward(run) if is_backward else run
        self.device = cudagraphs.get_device_index(module)
        # These keep their addresses, and so are not copied for each call.
        static = (
            range(count_tangents(module))
            if is_backward
            else torch._guards.TracingContext.get().fw_metadata.static_input_indices
        )
        recorded = cudagraph_trees.cudagraphify_impl(
            run,
            list(examples),
            static,
            device_index=self.device,
            is_backward=is_backward,
            is_inference=kind == "inference",
            stack_traces=cudagraphs.get_stack_traces(module),
            placeholders=tuple(get_placeholder_info(module.graph)),
            mutated_input_idxs=tuple(cudagraphs.find_input_mutations(module.graph)),
        )
        recorded._boxed_call = True
        return recorded  # type: ignore[no-any-return]

    def _unrecorded_backward(self, run: Run) -> Run:
        def backward(arguments: list[Any]) -> Any:
            """The forward's memory may then be used again."""
            cudagraph_trees.get_manager(self.device).set_to_running_backward()
            return run(arguments)

        backward._boxed_call = True  # type: ignore[attr-defined]
        return backward
