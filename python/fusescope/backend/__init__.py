"""`torch.compile(model, backend="fusescope")`.

AOTAutograd gives graphs of ATen ops. `kinds` says which of them we compile, `partition` groups those into regions,
each `region` becomes a fusion, `linking` gives it kernels, and `source` writes the function that runs it all.
"""

import functools
import warnings
from collections.abc import Callable, Mapping, Sequence
from typing import Any

import torch
from torch._dynamo.backends.common import aot_autograd
from torch._functorch.partitioners import min_cut_rematerialization_partition

from fusescope.backend.kinds import Kinds
from fusescope.backend.libraries import decompositions_around_libraries, lay_out_masks, pad_matmuls
from fusescope.backend.linking import link
from fusescope.backend.options import Options
from fusescope.backend.partition import partition
from fusescope.backend.region import Region, Regions
from fusescope.backend.simplifying import simplified
from fusescope.backend.source import graph_function
from fusescope.trace import TRACING


def compile_graph(
    options: Options, suffix: str, module: torch.fx.GraphModule, _examples: Sequence[Any]
) -> Callable[..., Any]:
    with TRACING:
        pad_matmuls(module.graph)
        graph = simplified(module.graph)
        kinds = Kinds(graph, options)
        regions = Regions(kinds, suffix)
        steps = [
            step if isinstance(step, torch.fx.Node) else regions.of(step) for step in partition(graph, kinds)
        ]
        kernels = link([step for step in steps if isinstance(step, Region)], options)
        return graph_function(module, steps, kinds, kernels, options)


def compile_model(
    module: torch.fx.GraphModule,
    examples: Sequence[Any],
    *,
    options: Mapping[str, Any] | None = None,
    mode: str | None = None,
) -> Callable[..., Any]:
    if mode:
        raise ValueError(f"the backend has no mode `{mode}`; record a CUDA graph with `torch.cuda.graph`")
    chosen = Options.of(options or {})
    tensors = [one for one in examples if isinstance(one, torch.Tensor)]
    if tensors and not chosen.simulate and not torch.cuda.is_available():
        warnings.warn(
            'there is no GPU, so PyTorch runs the model; `options={"simulate": True}` runs the kernels without one',
            stacklevel=1,
        )
        return module.forward  # type: ignore[no-any-return]
    lay_out_masks(module)
    compiler = aot_autograd(
        fw_compiler=functools.partial(compile_graph, chosen, ""),
        bw_compiler=functools.partial(compile_graph, chosen, "_backward"),
        decompositions=decompositions_around_libraries(),
        partition_fn=min_cut_rematerialization_partition,
        keep_inference_input_mutations=True,
    )
    return compiler(module, examples)  # type: ignore[no-any-return]
