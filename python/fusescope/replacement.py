"""What is called in place of a captured function."""

import contextlib
from collections.abc import Callable
from typing import TYPE_CHECKING, Any, Self

import torch
from torch.autograd import forward_ad

from fusescope.call import Call
from fusescope.dispatch import Dispatcher
from fusescope.errors import CaptureError
from fusescope.gradients import Record, with_no_backward
from fusescope.overlap import refuse_overlaps
from fusescope.runner import new_seed
from fusescope.schedules import Schedules
from fusescope.stand_ins import RUNNING
from fusescope.views import check_views

if TYPE_CHECKING:
    from fusescope.captured import Captured

# Where a module keeps what a replacement has in common with it.
SHARED = ("_parameters", "_buffers", "_non_persistent_buffers_set", "_modules", "_load_state_dict_post_hooks")


def replaced(captured: "Captured", dispatcher: Dispatcher, call: Call) -> Any:
    if torch._C._are_functorch_transforms_active():
        raise CaptureError("a replacement cannot be transformed by `torch.func`; call the function itself")
    compiled, (parts, tensors, sizes, numbers) = dispatcher.find(captured, call)
    trace = compiled.trace
    if forward_ad._current_level >= 0 and any(
        forward_ad.unpack_dual(one).tangent is not None for one in tensors
    ):
        raise CaptureError("a replacement has no forward-mode derivatives; call the function itself")
    if compiled.shortcut and (returned := compiled.shortcut(tensors, sizes)) is not None:
        return returned
    if trace.fusion.changed:
        refuse_overlaps(tensors, trace.names, trace.fusion.changed)
    if trace.device.type == "cuda" and torch.cuda.is_current_stream_capturing():
        compiled.is_in_graph = True
    with torch.no_grad() if trace.wanted else contextlib.nullcontext():
        seed = new_seed(trace.device) if trace.fusion.draft.seed else None
        record = Record(compiled, tensors, sizes, seed) if compiled.backward else None
        made = [*tensors, *compiled.forward(tensors, sizes, seed)]
    if record:
        record.take_copies(made)
    if dispatcher.simulates:
        check_views(compiled.views, made, numbers)
    if record:
        record.attach(made, numbers)
    else:
        for view in compiled.views:
            view.make(made, numbers)
    for k in trace.outcome.stranded:
        made[len(tensors) + k] = with_no_backward(made[len(tensors) + k], captured.name, trace.place)
    returned = trace.outcome.repeat(tensors, made[len(tensors) :], parts, numbers)
    if record and trace.derivative.late_reads.reads:
        record.check_state = trace.derivative.late_reads.check_from_now(parts)
    return returned


outside_dynamo = torch._disable_dynamo(replaced)


class Replacement(torch.nn.Module):  # type: ignore[misc]
    """It has the very parameters, buffers and parts of a captured module, under the same names."""

    def __init__(self, captured: "Captured", forwards: Schedules, backwards: Schedules) -> None:
        super().__init__()
        self.__dict__.update(captured=captured, dispatcher=Dispatcher(captured, forwards, backwards))
        if self.original is not None:
            self.__dict__.update({name: vars(self.original)[name] for name in SHARED})
            del self.__dict__["training"]

    @property
    def original(self) -> Any:
        """The captured module, or None for a function."""
        function = self.captured.call.function
        return function if isinstance(function, torch.nn.Module) else None

    def __getattr__(self, name: str) -> Any:
        # A copy has no `captured` while it is being made.
        if name.startswith("_") or "captured" not in vars(self) or self.original is None:
            return super().__getattr__(name)
        return getattr(self.original, name)

    def __setattr__(self, name: str, value: Any) -> None:
        if name in vars(self) or "captured" not in vars(self) or self.original is None:
            super().__setattr__(name, value)
        else:
            setattr(self.original, name, value)

    def _owner(self) -> Any:
        """Whose methods handle the state: a module may have its own."""
        return super() if self.original is None else self.original

    def state_dict(self, *arguments: Any, **keywords: Any) -> Any:
        return self._owner().state_dict(*arguments, **keywords)

    def _load_from_state_dict(self, *arguments: Any, **keywords: Any) -> None:
        self._owner()._load_from_state_dict(*arguments, **keywords)

    def _apply(self, function: Callable[..., Any], recurse: bool = True) -> Self:
        self._owner()._apply(function, recurse)
        return self

    def train(self, mode: bool = True) -> Self:
        self._owner().train(mode)
        return self

    def __call__(self, *arguments: Any, **keywords: Any) -> Any:
        """The hooks of all modules are in the trace, so they must not run for this one as well."""
        if self._forward_pre_hooks or self._forward_hooks or self._backward_pre_hooks or self._backward_hooks:
            return super().__call__(*arguments, **keywords)
        return self.forward(*arguments, **keywords)

    def forward(self, *arguments: Any, **keywords: Any) -> Any:
        function = self.captured.call.function
        if RUNNING.is_tracing:  # It is a part of what is being captured.
            return function(*arguments, **keywords)
        run = outside_dynamo if torch.compiler.is_dynamo_compiling() else replaced
        return run(self.captured, self.dispatcher, Call(function, arguments, keywords))
