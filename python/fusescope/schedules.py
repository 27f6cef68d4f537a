"""Gives each traced fusion its kernels: with the user's steps wherever they apply, and else with Auto's."""

import json
import warnings
import weakref
from collections.abc import Callable, Mapping
from numbers import Integral
from pathlib import Path

import torch

from fusescope.binding import binding_of, own_binding
from fusescope.documents import File, Knobs
from fusescope.errors import CaptureError
from fusescope.fusion import Fusion
from fusescope.kernels import Kernels, SimulatedKernels, gpu_kernels
from fusescope.runner import Runner
from fusescope.stages import StagedKernels


class Schedules:
    """For the forwards of one replacement, or for its backwards."""

    def __init__(self, file: File, knobs: Knobs, exact: bool, simulate: bool) -> None:
        if knobs and not file:
            raise ValueError("knobs belong to the schedule of a file, and no file is given for them")
        for name, value in (knobs or {}).items():
            if not (isinstance(name, str) and name.isidentifier() and isinstance(value, Integral)):
                raise TypeError(f"a knob takes a name and an integer, not {name!r}: {value!r}")
        self.knobs, self.simulates = {name: int(value) for name, value in (knobs or {}).items()}, simulate
        self.file, self.exact = file and Path(file).absolute(), exact
        self.kind = SimulatedKernels if simulate else gpu_kernels()
        self.scheduled: Kernels | None = None
        self.automatic: weakref.WeakValueDictionary[str, Kernels] = weakref.WeakValueDictionary()

    def load(self, fusion: Fusion, captured: Callable[[], Fusion] | None = None) -> None:
        """The file must be of this fusion, or else of the one that `captured` gives."""
        if self.file and not self.scheduled:
            try:
                self.scheduled = self.kind(fusion, self.file, self.exact, self.knobs)
            except CaptureError:
                if not captured:
                    raise
                self.load(captured())

    def by_auto(self, fusion: Fusion) -> Kernels | StagedKernels:
        return StagedKernels(fusion, self._whole) if fusion.draft.boundaries else self._whole(fusion)

    def _whole(self, fusion: Fusion) -> Kernels:
        key = json.dumps(fusion.document)
        kernels = self.automatic[key] = self.automatic.get(key) or self.kind(fusion, None, self.exact)
        return kernels

    def runner(
        self,
        fusion: Fusion,
        device: torch.device,
        change: str,
        aliases: Mapping[str, int],
        twin: Callable[[], Fusion | None] = lambda: None,
    ) -> Runner:
        """`change` says how the call differs from the captured one. `twin` may give a fusion that will do as well."""
        homes = [result and result.example.device for result in fusion.results]
        if not fusion.draft.outputs:
            return Runner(fusion, None, own_binding(fusion), device, homes)
        if self.scheduled:
            for get in (lambda: fusion, twin):
                if (one := get()) and (binding := binding_of(self.scheduled.fusion, one, aliases)):
                    return Runner(one, self.scheduled, binding, device, homes)
            warnings.warn(
                f"Auto schedules this call of `{fusion.document['name']}`: after a change in {change}, "
                f"it is not the fusion of {self.file}",
                stacklevel=2,
            )
        return Runner(fusion, self.by_auto(fusion), own_binding(fusion), device, homes)
