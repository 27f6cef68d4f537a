"""Finds the trace that covers a call, or makes one, and gives it kernels."""

import json
import warnings
import weakref
from dataclasses import dataclass
from pathlib import Path
from typing import TYPE_CHECKING, Any, Self

import torch

from fusescope.binding import Binding, binding_of, own_binding
from fusescope.call import Call, Modes, unused_name
from fusescope.errors import CaptureError
from fusescope.fusion import Fusion
from fusescope.kernels import File, GpuKernels, Kernels, Runner, SimulatedKernels
from fusescope.rehearsal import fake_like
from fusescope.trace import TRACING, Match, Trace

if TYPE_CHECKING:
    from fusescope.captured import Captured

MOST_TRACES = 32


@dataclass(eq=False)
class Compiled:
    trace: Trace
    forward: Runner
    backward: Runner | None
    is_in_graph: bool = False  # A CUDA graph has the addresses of its constants.


class Dispatcher:
    def __init__(
        self, captured: "Captured", file: File, backward_file: File, exact: bool, simulate: bool
    ) -> None:
        self.exact = exact
        self.kind = SimulatedKernels if simulate else GpuKernels
        self.files = file, backward_file and Path(backward_file).absolute()
        self.first = self.kind(captured.fusion, file, exact)
        self.first.prepare(captured.example.device)
        self.scheduled = [
            self.first if file else None,
            None,
        ]  # With the user's steps: forward, then backward.
        self.automatic: weakref.WeakValueDictionary[str, Kernels] = weakref.WeakValueDictionary()
        if not file:
            self.automatic[json.dumps(captured.fusion.document)] = self.first
        self.compiled: tuple[Compiled, ...] = ()  # The last used comes first. Threads read it with no lock.
        self.symbolic = {name: dict(axes) for name, axes in captured.symbolic.items()}
        self.shapes = {
            name: one.shape
            for name, one in zip(captured.example.names, captured.example.example, strict=True)
        }
        self.trace_count = 0

    def __deepcopy__(self, memo: dict[int, Any]) -> Self:
        """It holds nothing of a module's."""
        return self

    def find(self, captured: "Captured", call: Call) -> tuple[Compiled, Match]:
        modes, known = Modes.now(), self.compiled
        if known and not isinstance(match := known[0].trace.match(call, modes), str):
            return known[0], match
        for compiled in known[1:]:
            if not isinstance(match := compiled.trace.match(call, modes), str):
                break
        else:
            with TRACING:
                compiled, match = self._find_or_trace(captured, call, modes)
                self._put_first(compiled)
            return compiled, match
        if TRACING.acquire(blocking=False):
            self._put_first(compiled)
            TRACING.release()
        return compiled, match

    def _put_first(self, compiled: Compiled) -> None:
        order = [compiled, *(one for one in self.compiled if one is not compiled)]
        self.compiled = tuple(one for k, one in enumerate(order) if k < MOST_TRACES or one.is_in_graph)

    def _find_or_trace(self, captured: "Captured", call: Call, modes: Modes) -> tuple[Compiled, Match]:
        causes = []
        for compiled in self.compiled:  # Another thread may have been tracing.
            if not isinstance(match := compiled.trace.match(call, modes), str):
                return compiled, match
            causes.append(match)
        trace = captured.example
        cause = match = trace.match(call, modes)
        if isinstance(match, str):
            trace = self._trace(captured, call)
            self.trace_count += 1
            if self.trace_count == MOST_TRACES:
                warnings.warn(
                    f"`{captured.name}` has been traced {MOST_TRACES} times, now for a change in "
                    f"{[*causes, cause][0]}; a tensor, even of rank 0, can vary with no new trace",
                    stacklevel=2,
                )
            if isinstance(match := trace.match(call, modes), str):
                raise CaptureError(f"{match} changed while the function was traced")
        if any(one.device.type == "meta" for one in trace.example):
            raise ValueError("a tensor is on `meta`, and so has no values to compute with")
        if trace.refusal:
            raise CaptureError(trace.refusal)
        trace.fusion.refuse_boundaries()
        trace.refuse_missing_backward()
        difference = cause if isinstance(cause, str) else "the tensors that need gradients"
        forward = self._runner(captured, call, trace, 0, difference)
        has_backward = trace.backward and trace.backward.draft.outputs
        backward = self._runner(captured, call, trace, 1, difference) if has_backward else None
        return Compiled(trace, forward, backward), match

    def _trace(self, captured: "Captured", call: Call) -> Trace:
        """An axis that has had two lengths, such as that of a cache, becomes a size."""
        taken = {size for axes in self.symbolic.values() for size in axes.values()}

        def note_shape(name: str, fake: torch.Tensor) -> torch.Tensor:
            before, self.shapes[name] = self.shapes.get(name, fake.shape), fake.shape
            for axis in range(fake.dim()) if len(before) == fake.dim() else ():
                axes = self.symbolic.setdefault(name, {})
                if before[axis] != fake.shape[axis] and not {axis, axis - fake.dim()} & axes.keys():
                    axes[axis] = unused_name("size", taken)
                    taken.add(axes[axis])
            return fake

        try:
            trace = Trace(call, captured.name, self.symbolic, note_shape)
            trace.fusion.refuse_boundaries()
            trace.refuse_missing_backward()
            return trace
        except CaptureError:
            if not taken:
                raise
        return Trace(call, captured.name, {})  # Some code needs its sizes to be numbers.

    def _runner(self, captured: "Captured", call: Call, trace: Trace, which: int, difference: str) -> Runner:
        """`which` is 0 for the forward and 1 for the backward."""
        fusion = fusion_of(trace, which)
        homes = [result and result.example.device for result in fusion.results]
        if not fusion.draft.outputs:
            return Runner(fusion, None, Binding([], {}), trace.device, homes)
        if self.files[which]:
            kernels = self.scheduled[which] = self.scheduled[which] or self._scheduled_backward(
                captured, trace
            )
            if binding := binding_of(kernels.fusion, fusion, trace.positions):
                return Runner(fusion, kernels, binding, trace.device, homes)
            twin = self._on_captured_devices(captured, call, trace)
            if twin and (binding := binding_of(kernels.fusion, fusion_of(twin, which), twin.positions)):
                return Runner(fusion_of(twin, which), kernels, binding, trace.device, homes)
            warnings.warn(
                f"Auto schedules this call of `{fusion.document['name']}`: after a change in {difference}, "
                f"it is not the fusion of {self.files[which]}",
                stacklevel=2,
            )
        key = json.dumps(fusion.document)
        kernels = self.automatic[key] = self.automatic.get(key) or self.kind(fusion, None, self.exact)
        return Runner(fusion, kernels, own_binding(fusion), trace.device, homes)

    def _scheduled_backward(self, captured: "Captured", trace: Trace) -> Kernels:
        """Only a call tells which gradients the file should give."""
        try:
            return self.kind(fusion_of(trace, 1), self.files[1], self.exact)
        except CaptureError:
            wanted = [name for name, k in trace.positions.items() if k in trace.wanted]
            return self.kind(captured.backward_for(wanted), self.files[1], self.exact)

    def _on_captured_devices(self, captured: "Captured", call: Call, trace: Trace) -> Trace | None:
        """PyTorch breaks some ops up otherwise on a GPU. If the function calls the same ones, either way will do."""
        devices = {
            name: one.example.device
            for name, one in zip(captured.fusion.names, captured.fusion.given, strict=True)
        }
        if captured.general.device.type == trace.device.type:
            return None

        def moved(name: str, fake: torch.Tensor) -> torch.Tensor:
            return fake_like(fake, fake.fake_mode, device=devices.get(name, fake.device))

        try:
            twin = Trace(call, captured.name, self.symbolic, moved)
            twin.refuse_missing_backward()
        except CaptureError:
            return None
        return twin if (twin.log, twin.names) == (trace.log, trace.names) else None


def fusion_of(trace: Trace, which: int) -> Fusion:
    fusion = trace.backward if which else trace.fusion
    assert fusion
    return fusion
