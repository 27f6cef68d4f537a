"""`torch.compile(model, backend="fusescope")`.

AOTAutograd gives graphs of ATen ops. `kinds` says which of them we compile, `partition` groups those into regions,
each `region` becomes a fusion, `linking` gives it kernels, and `source` writes the function that runs it all.
"""

import functools
import warnings
from collections.abc import Callable, Mapping, Sequence
from typing import TYPE_CHECKING, Any

import torch
from torch._dynamo.backends.common import aot_autograd
from torch._functorch.partitioners import min_cut_rematerialization_partition

from fusescope.backend.channels_last import make_channels_last
from fusescope.backend.kinds import Kinds
from fusescope.backend.libraries import decompositions_around_libraries, lay_out_masks, pad_matmuls
from fusescope.backend.linking import link
from fusescope.backend.options import Options
from fusescope.backend.partition import partition
from fusescope.backend.region import Region, Regions
from fusescope.backend.simplifying import simplified
from fusescope.backend.source import graph_function
from fusescope.trace import TRACING

if TYPE_CHECKING:
    from fusescope.backend.cuda_graphs import CudaGraphs


def compile_graph(
    options: Options,
    graphs: "CudaGraphs | None",
    kind: str,
    module: torch.fx.GraphModule,
    examples: Sequence[Any],
) -> Callable[..., Any]:
    """`kind` is `inference`, `forward` or `backward`."""
    with TRACING:
        if kind == "inference":
            make_channels_last(module.graph, options)
        pad_matmuls(module.graph)
        graph = simplified(module.graph)
        kinds = Kinds(graph, options)
        regions = Regions(kinds, "_backward" if kind == "backward" else "")
        steps = [
            step if isinstance(step, torch.fx.Node) else regions.of(step) for step in partition(graph, kinds)
        ]
        kernels = link([step for step in steps if isinstance(step, Region)], options)
        run = graph_function(module, steps, kinds, kernels, options)
    return graphs.of(run, module, examples, kind) if graphs else run


def divide_training(options: Options, joint: torch.fx.GraphModule, *arguments: Any, **keywords: Any) -> Any:
    """Into the forward and the backward."""
    make_channels_last(joint.graph, options)
    return min_cut_rematerialization_partition(joint, *arguments, **keywords)


def new_cuda_graphs() -> "CudaGraphs":
    from fusescope.backend.cuda_graphs import CudaGraphs  # It imports much of Inductor, which is slow.

    return CudaGraphs()


def compile_model(
    module: torch.fx.GraphModule,
    examples: Sequence[Any],
    *,
    options: Mapping[str, Any] | None = None,
    mode: str | None = None,
) -> Callable[..., Any]:
    if mode not in (None, "reduce-overhead"):
        raise ValueError(f"the backend has no mode `{mode}`, only `reduce-overhead`")
    chosen = Options.of(options or {})
    tensors = [one for one in examples if isinstance(one, torch.Tensor)]
    if tensors and not chosen.simulate and not torch.cuda.is_available():
        warnings.warn(
            'there is no GPU, so PyTorch runs the model; `options={"simulate": True}` runs the kernels without one',
            stacklevel=1,
        )
        return module.forward  # type: ignore[no-any-return]
    if not chosen.exact:
        lay_out_masks(module)
    compile_one = functools.partial(compile_graph, chosen, new_cuda_graphs() if mode else None)
    compiler = aot_autograd(
        fw_compiler=functools.partial(compile_one, "forward"),
        bw_compiler=functools.partial(compile_one, "backward"),
        decompositions=decompositions_around_libraries(),
        inference_compiler=functools.partial(compile_one, "inference"),
        partition_fn=functools.partial(divide_training, chosen),
        keep_inference_input_mutations=True,
    )
    return compiler(module, examples)  # type: ignore[no-any-return]
