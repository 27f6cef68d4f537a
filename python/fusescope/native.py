"""Kernels that the native launcher runs. It checks sizes and alignment, and trusts types and strides."""

import contextlib
import ctypes
import functools
import threading
from collections.abc import Callable, Sequence
from importlib import util
from types import SimpleNamespace
from typing import Any, NamedTuple

import torch

from fusescope.building import Built, Job, build
from fusescope.errors import ProgramError
from fusescope.layouts import copy_of
from fusescope.program import program_path

MOST_VARIANTS = 64
WIDEST_ALIGNMENT = 128
Outputs = Sequence[torch.Tensor]


@functools.cache
def launcher() -> Any:
    """It is installed beside the program, whose bundles it reads."""
    path = program_path().parents[1] / "lib/fusescope_native.so"
    spec = util.spec_from_file_location("fusescope_native", path)
    if not (spec and spec.loader and path.exists()):
        raise ProgramError(f"{path} is missing; the program and the module must be of one release")
    return util.module_from_spec(spec)


@functools.cache
def driver_loads_bundles() -> bool:
    """They are compiled for CUDA 13."""
    version = ctypes.c_int()
    ctypes.CDLL("libcuda.so.1").cuDriverGetVersion(ctypes.byref(version))
    return version.value >= 13000


def host() -> SimpleNamespace:
    """What the launcher needs of PyTorch."""
    return SimpleNamespace(
        empty=torch._C._dynamo.guards._empty_strided_cuda,
        address=torch.Tensor.data_ptr,
        stream=torch._C._cuda_getCurrentRawStream,
        device=torch._C._cuda_getDevice,
        types=torch,
    )


class Variant(NamedTuple):
    """Each function takes the inputs and then the sizes."""

    run: Callable[..., Outputs | None]  # None if they do not fit, or another device is current.
    timed: Callable[..., tuple[Outputs | None, Sequence[float]]]  # With each kernel's microseconds.
    fit: Callable[..., tuple[bool, bool]]  # Whether it takes the sizes, and the addresses.
    is_general: bool


class Variants:
    """The kernels of one fusion on one device. Call `run(...) or find(...)` with the inputs and then the sizes.

    With `waits_for_checks` a bad index raises IndexError, and otherwise it asserts on the device.
    """

    def __init__(self, job: Job, built: Built, device: torch.device, waits_for_checks: bool) -> None:
        self.job, self.device, self.waits_for_checks = job, device, waits_for_checks
        self.known: tuple[Variant, ...] = ()  # The general ones last. Threads read it with no lock.
        self.tried_general: set[Any] = set()
        self.lock = threading.Lock()
        self.first = self._add(built, is_general=False)
        self.run = self.first.run

    def _add(self, built: Built, is_general: bool) -> Variant:
        run, timed, fit = launcher().load(built.bundle, self.device.index, self.waits_for_checks, host())
        variant = Variant(run, timed, fit, is_general)
        newest = (variant, *self.known)[:MOST_VARIANTS]
        self.known = tuple(sorted(newest, key=lambda one: one.is_general))
        return variant

    def takes_sizes(self, arguments: Sequence[Any]) -> bool:
        return any(one.fit(*arguments)[0] for one in self.known)

    def _fitting(self, arguments: Sequence[Any]) -> Variant | None:
        return next((one for one in self.known if all(one.fit(*arguments))), None)

    def _build_for(self, arguments: Sequence[Any]) -> Variant | None:
        sizes = tuple(arguments[len(arguments) - len(self.job.sizes) :])
        job = self.job._replace(sizes=dict(zip(self.job.sizes, sizes, strict=True)))
        if not self.takes_sizes(arguments):
            self._add(build(job, self.device), is_general=False)
        has_general = any(one.is_general and one.fit(*arguments)[0] for one in self.known)
        if not (self._fitting(arguments) or has_general or sizes in self.tried_general):
            self.tried_general.add(sizes)
            with contextlib.suppress(ProgramError):  # Aligned copies will do.
                self._add(build(job._replace(general=True), self.device), is_general=True)
        return self._fitting(arguments)

    def find(self, *arguments: Any) -> Outputs:
        if not (variant := self._fitting(arguments)):
            with self.lock:
                variant = self._build_for(arguments)
        if not variant:
            return self._through_copies(arguments)
        if not variant.is_general:
            self.run = variant.run
        with torch.cuda.device(self.device):
            return variant.run(*arguments) or ()

    def _through_copies(self, arguments: Sequence[Any]) -> Outputs:
        aligned = [
            copy_of(one) if isinstance(one, torch.Tensor) and one.data_ptr() % WIDEST_ALIGNMENT else one
            for one in arguments
        ]
        originals = {id(copy): one for copy, one in zip(aligned, arguments, strict=True) if copy is not one}
        if not originals:
            raise ProgramError("the kernels that were built for this call do not take it")
        outputs = self.find(*aligned)
        return [originals[id(one)].copy_(one) if id(one) in originals else one for one in outputs]
