"""Runs a region's ops in PyTorch."""

from collections.abc import Sequence
from typing import Any

import torch
from torch.fx import Node

from fusescope.backend.region import RegionFusion
from fusescope.backend.symbols import Layout, example_of
from fusescope.extents import Sizes, expression
from fusescope.layouts import laid_out

NARROWER = (torch.float16, torch.bfloat16, torch.float32)


class RegionCall:
    """From the arguments of the region's kernels: the file's inputs, in any layout of their memory, and its sizes."""

    def __init__(self, fusion: RegionFusion, arguments: Sequence[Any]) -> None:
        count = len(fusion.places)
        self.fusion, self.subgraph = fusion, fusion.subgraph
        self.sizes: Sizes = dict(zip(fusion.sizes, arguments[count:], strict=True))
        self.symbols = dict(zip(self.subgraph.symbols, arguments[count:], strict=True))
        self.inputs = [
            tensor if place is None else tensor.as_strided(*self.layout(self.subgraph.inputs[place]))
            for place, tensor in zip(fusion.places, arguments, strict=False)
        ]

    def layout(self, node: Node) -> tuple[list[int], list[int]]:
        """The shape and the strides."""
        shape, strides = (
            [one if type(one) is int else int(one.xreplace(self.symbols)) for one in numbers]
            for numbers in Layout.of(example_of(node))[2:]
        )
        return shape, strides

    def results(self, in_f64: bool = False) -> list[torch.Tensor]:
        """They overwrite nothing."""

        def widened(value: Any) -> Any:
            if isinstance(value, torch.Tensor):
                return value.double() if in_f64 and value.dtype in NARROWER else value
            return torch.float64 if in_f64 and isinstance(value, torch.dtype) and value in NARROWER else value

        values = {node: self._size(node) for node in self.subgraph.sizes}
        given = dict(zip(self.fusion.places, self.inputs, strict=True))
        for k, node in enumerate(self.subgraph.inputs):
            values[node] = widened(given[k] if k in given else self._blank(node))
        for node in self.subgraph.nodes:
            arguments, keywords = torch.fx.node.map_aggregate(
                (node.args, node.kwargs), lambda one: values[one] if isinstance(one, Node) else widened(one)
            )
            is_view = node.target in (torch.ops.aten.view.default, torch.ops.aten._unsafe_view.default)
            values[node] = (torch.reshape if is_view else node.target)(*arguments, **keywords)
        return [values[node] for node in self.subgraph.outputs]

    def _size(self, node: Node) -> Any:
        kinds = {torch.SymInt: int, torch.SymFloat: float, torch.SymBool: bool}
        return kinds[type(example_of(node))](expression(example_of(node)).xreplace(self.symbols))

    def _blank(self, node: Node) -> torch.Tensor:
        """For an input of which the results take only the shape."""
        example = example_of(node)
        return torch.zeros((), dtype=example.dtype, device=example.device).expand(self.layout(node)[0])

    def run(self) -> list[torch.Tensor]:
        """As the kernels would."""
        subgraph, given = self.subgraph, dict(zip(self.fusion.places, self.inputs, strict=True))
        outputs = [
            laid_out(result, example_of(node).dtype, *self.layout(node))
            for node, result in zip(subgraph.outputs, self.results(), strict=True)
        ]
        return [
            given[subgraph.inputs.index(subgraph.overwrites[node])].copy_(one)
            if node in subgraph.overwrites
            else one
            for node, one in zip(subgraph.outputs, outputs, strict=True)
        ]
