"""One way through a function: its fusions, and the calls for which they hold."""

import threading
import warnings
from collections.abc import Sequence
from typing import Any, NamedTuple

import sympy
import torch

from fusescope.call import Call, Modes, autocast
from fusescope.errors import CaptureError
from fusescope.extents import Sizes
from fusescope.fusion import BackwardFusion, ForwardFusion
from fusescope.guards import Guards
from fusescope.overlap import any_overlap
from fusescope.places import users_place
from fusescope.rehearsal import Adjust, Rehearsal
from fusescope.source_lines import ON_VALUES, explaining
from fusescope.stand_ins import sparing_tracers_modules
from fusescope.tracing import Backward, Forward, Symbolic
from fusescope.way import Way

# PyTorch's tracers keep their state in global variables.
TRACING = threading.RLock()
MOST_SHAPES = 1024


class Signature(NamedTuple):
    dtype: torch.dtype
    device: torch.device
    requires_grad: bool
    shape: Sequence[Any]
    strides: Sequence[Any]


def signatures_of(tensors: Sequence[torch.Tensor]) -> tuple[Any, ...]:
    return tuple([(one.dtype, one.device, one.requires_grad, one.shape, one.stride()) for one in tensors])


# A call that a trace covers: the parts of its state, its tensors, its sizes, and the numbers of its outcome.
Match = tuple[list[Any], list[torch.Tensor], Sizes, list[Any]]


def translated(name: str, forward: Forward, rehearsal: Rehearsal) -> ForwardFusion:
    try:
        with explaining(), autocast(None, None):
            return ForwardFusion(name, forward, rehearsal.names)
    except CaptureError as error:
        if not str(error).endswith("depends on a tensor's values"):
            raise
        raise CaptureError(
            f"{rehearsal.state.item_place}a number is taken from a tensor's values, and then used ({error.cause}); "
            "compute with the tensor itself"
        ) from None


class Trace:
    """It keeps none of the call's tensors."""

    def __init__(self, call: Call, name: str, symbolic: Symbolic, adjust: Adjust | None = None) -> None:
        self.modes, self.place = Modes.now(), users_place()
        self.count, self.keywords = len(call.arguments), list(call.keywords)
        eager = Way(False)
        try:
            self._trace(call, name, symbolic, adjust, eager)
        except CaptureError as error:
            if isinstance(
                getattr(call.function, "__self__", None), torch.optim.Optimizer
            ) and ON_VALUES in str(error):
                raise CaptureError(
                    f"{error}\nAn optimizer needs an update that does not branch on its step."
                ) from error
            if not eager.asked_at or "a tensor's values" not in str(error):
                raise
            self._trace(call, name, symbolic, adjust, Way(True))
            warnings.warn(
                f"{eager.asked_at}`is_compiling()` is true in this trace, since eager's way fails at {error}",
                stacklevel=2,
            )

    def _trace(self, call: Call, name: str, symbolic: Symbolic, adjust: Adjust | None, way: Way) -> None:
        with TRACING, sparing_tracers_modules(), autocast(self.modes.cpu_autocast, self.modes.cuda_autocast):
            with explaining():
                rehearsal = Rehearsal(call, adjust, way)
            forward = Forward(rehearsal, symbolic)
            # As code does that makes text of a size, or asks whether it is an `int`.
            self.needs_constant_sizes = rehearsal.has_strayed and bool(forward.extents.names)
            if self.needs_constant_sizes:
                forward = Forward(rehearsal, {})
            rehearsal.refusal = rehearsal.refusal or rehearsal.erratic
            self.fusion = translated(name, forward, rehearsal)
            draws = self.fusion.draft.draws or any(
                op.is_random_boundary for op in self.fusion.draft.boundaries
            )
            if draws and rehearsal.watch.seeded_at:
                rehearsal.refusal = (
                    f"{rehearsal.watch.seeded_at}the function draws random numbers and sets the generator's state, "
                    "which a replacement cannot repeat; set it outside"
                )
            self.required = [k for k, one in enumerate(rehearsal.examples) if one.requires_grad]
            self.wanted = self.required if self.modes.grad_mode else []
            self.backward: BackwardFusion | None = None
            self.backward_refusal = ""  # It is no error yet, since the capture may be meant for inference.
            if self.wanted:
                self._trace_backward(rehearsal, forward)
        self.guards = Guards(rehearsal.state)
        self.names, self.positions, self.log = rehearsal.names, rehearsal.positions, rehearsal.log
        self.places = [part.place for part in rehearsal.parts]
        self.refusal, self.unheld = rehearsal.refusal, forward.unheld
        self.outcome, self.extents, self.conditions = forward.outcome, forward.extents, forward.conditions()
        self.example = [Signature(*one) for one in signatures_of(rehearsal.tensors)]
        vars(
            rehearsal
        ).clear()  # PyTorch's graphs refer to what was traced, and would keep the tensors alive.
        self.fitted: dict[Any, tuple[Sizes, list[Any]] | str] = {}
        devices = [one.example.device for one in [*self.fusion.draft.outputs, *self.fusion.draft.inputs]]
        self.device = next((one for one in devices if one.type != "cpu"), torch.device("cpu"))

    def _trace_backward(self, rehearsal: Rehearsal, forward: Forward) -> None:
        try:
            self.derivative = Backward(rehearsal, forward, self.wanted, self.fusion.changed)
            with explaining(), autocast(None, None):
                self.backward = BackwardFusion(self.derivative, self.fusion, self.fusion.names, self.wanted)
        except CaptureError as error:
            self.backward_refusal = str(error)

    def refuse_missing_backward(self) -> None:
        if self.backward_refusal:
            raise CaptureError(self.backward_refusal)
        if self.backward:
            self.backward.refuse_unrunnable()

    def match(self, call: Call, modes: tuple[Any, ...]) -> Match | str:
        """Or else what differs from the traced call."""
        if modes != self.modes:
            differing = (name for name, a, b in zip(Modes._fields, modes, self.modes, strict=True) if a != b)
            return f"the {next(differing).replace('_', ' ')}"
        function, arguments, keywords = call
        if len(arguments) != self.count or list(keywords) != self.keywords:
            return "which arguments are given, and how"
        parts = self.guards.check((function, *arguments, *keywords.values()))
        if isinstance(parts, int):
            return self.guards.subjects[parts]
        tensors = [parts[place] for place in self.places]
        key = signatures_of(tensors)
        if (fit := self.fitted.get(key)) is None:
            if len(self.fitted) >= MOST_SHAPES:
                self.fitted.clear()
            fit = self.fitted[key] = self._fit([Signature(*one) for one in key])
        return fit if isinstance(fit, str) else (parts, tensors, *fit)

    def _fit(self, signatures: Sequence[Signature]) -> tuple[Sizes, list[Any]] | str:
        extents = self.extents
        fakes = [value.example for value in self.fusion.given]
        sizes = dict(extents.values)
        for fake, now in reversed(list(zip(fakes, signatures, strict=True))):
            axes = zip(extents.shape(fake), now.shape, strict=False)
            sizes |= {extents.names[extent]: length for extent, length in axes if extent.is_Symbol}
        values = {symbol: sympy.Integer(sizes[name]) for symbol, name in extents.names.items()}
        if small := [name for name, length in sizes.items() if length < 2]:
            return f"the size {small[0]}, which is {sizes[small[0]]}"
        for name, fake, old, now in zip(self.names, fakes, self.example, signatures, strict=True):
            for field in ("dtype", "device", "requires_grad"):
                if getattr(old, field) != getattr(now, field):
                    return f"`{name}.{field}`"
            if list(now.shape) != [extents.at(one, sizes) for one in extents.shape(fake)]:
                return f"`{name}.shape`"
            steps = zip(now.shape, now.strides, fake.stride(), strict=True)
            if any(
                length > 1 and step != extents.at(extents.of(traced), sizes) for length, step, traced in steps
            ):
                return f"`{name}.stride()`"
        for condition in self.conditions:
            if not condition.xreplace(values):
                return f"the sizes, which no longer have {extents.named(condition)}"
        values |= extents.fixed
        numbers = [kind(number.xreplace(values)) for kind, number in self.outcome.numbers]
        for views in self.outcome.apart:
            if any_overlap([(size, numbers[layout]) for size, layout in views]):
                return "the sizes, at which two results overlap"
        return sizes, numbers
