"""Gives the regions of a graph their kernels: with a recorded file's steps if they hold, and else with Auto's."""

import collections
import json
import warnings
from collections.abc import Callable, Sequence
from pathlib import Path
from typing import Any, NamedTuple, Protocol

import torch

from fusescope.backend.comparing import compared
from fusescope.backend.eager import RegionCall
from fusescope.backend.options import Options
from fusescope.backend.recording import Recording, recording_in
from fusescope.backend.region import Region, RegionFusion
from fusescope.building import Built, Job, build_all
from fusescope.documents import refuse_other_fusion, text_of
from fusescope.errors import CaptureError, ProgramError
from fusescope.kernels import ExportedKernels, SimulatedKernels, must_repeat
from fusescope.native import Outputs, Variants, driver_loads_bundles

# Kernels may hold for one length only. After so many builds of a region, PyTorch runs it at a new size until that has
# had so many calls, so that a length that grows with each token does not compile at each.
FREE_BUILDS, CALLS_FOR_A_BUILD = 8, 256
# Both times are estimates, and PyTorch's is its least, so only a wide margin counts.
SLOWER_BY = 8


class RegionKernels(Protocol):
    """Call `run(...) or find(...)`, with the inputs and then the sizes."""

    @property
    def run(self) -> Callable[..., Outputs | None]: ...
    @property
    def find(self) -> Callable[..., Outputs]: ...


class Plain(NamedTuple):
    run: Callable[..., Outputs]
    find: Callable[..., Outputs]


def plain(run: Callable[..., Outputs]) -> Plain:
    return Plain(run, run)


def in_pytorch(fusion: RegionFusion) -> Plain:
    return plain(lambda *arguments: RegionCall(fusion, arguments).run())


def warn(fusion: RegionFusion, what: str, why: object) -> None:
    warnings.warn(f"{what} `{fusion.document['name']}`: {why}", stacklevel=1)


class RegionVariants(Variants):
    def __init__(self, fusion: RegionFusion, job: Job, built: Built) -> None:
        super().__init__(job, built, fusion.device, waits_for_checks=False)
        self.fusion, self.builds = fusion, 0
        self.misses: collections.Counter[Any] = collections.Counter()
        self.failed: set[Any] = set()

    def find(self, *arguments: Any) -> Outputs:
        sizes = arguments[len(self.fusion.places) :]
        if not self.takes_sizes(arguments):
            self.misses[sizes] += 1
            if sizes in self.failed or (
                self.builds >= FREE_BUILDS and self.misses[sizes] < CALLS_FOR_A_BUILD
            ):
                return RegionCall(self.fusion, arguments).run()
            self.builds += 1
            del self.misses[sizes]
        try:
            return super().find(*arguments)
        except ProgramError as error:
            self.failed.add(sizes)
            warn(self.fusion, "at these sizes PyTorch runs", error)
            return RegionCall(self.fusion, arguments).run()


class Choice(NamedTuple):
    job: Job
    built: Built | ProgramError


def is_native(device: torch.device, options: Options) -> bool:
    return not options.simulate and device.type == "cuda" and driver_loads_bundles()


def automatic_choices(fusions: Sequence[RegionFusion], options: Options) -> list[Choice]:
    compiles = is_native(fusions[0].device, options)
    jobs = [
        Job(
            text_of(one.document),
            one.sizes,
            exact=options.exact or must_repeat(one),
            frees_sizes=True,
            compiles=compiles,
        )
        for one in fusions
    ]
    return [*map(Choice, jobs, build_all(jobs, fusions[0].device))]


def refuse_saved(fusion: RegionFusion, saved: Choice, automatic: Built) -> None:
    if isinstance(saved.built, ProgramError):
        raise saved.built
    document = json.loads(saved.built.scheduled)
    refuse_other_fusion(saved.job.file, document, json.loads(automatic.scheduled))
    if not document.get("schedule"):
        raise ProgramError(f"{saved.job.file} has no steps")
    if must_repeat(fusion) and any(step.split()[0] == "atomic" for step in document["schedule"]):
        raise ProgramError(f"{saved.job.file} has the step `atomic`, and PyTorch is told to be deterministic")


def with_saved_steps(choices: dict[RegionFusion, Choice], recording: Recording) -> None:
    jobs = {}
    for fusion, (job, built) in choices.items():
        if isinstance(built, Built) and (edited := recording.edited_file(fusion, built.scheduled)):
            text = edited.read_bytes().decode(errors="replace")
            jobs[fusion] = (
                job._replace(text=text, file=str(edited), automatic=False, frees_sizes=False, checks=True),
                built,
            )
    device = next(iter(choices)).device
    for (fusion, (job, automatic)), built in zip(
        jobs.items(), build_all([job for job, _ in jobs.values()], device), strict=True
    ):
        try:
            refuse_saved(fusion, Choice(job, built), automatic)
        except (CaptureError, ProgramError) as error:
            warn(fusion, "the saved schedule is not used, and Auto schedules", error)
        else:
            choices[fusion] = Choice(job, built)


def kernels_for(fusion: RegionFusion, job: Job, built: Built, options: Options) -> RegionKernels:
    if is_native(fusion.device, options):
        return RegionVariants(fusion, job, built)
    kind = SimulatedKernels if options.simulate else ExportedKernels
    kernels = kind(fusion, Path(job.file) if job.file else None, job.exact)

    def run(*arguments: Any) -> Outputs:
        call = RegionCall(fusion, arguments)
        return kernels(call.inputs, call.sizes, fusion.device)

    return plain(run)


def linked(fusion: RegionFusion, choice: Choice, options: Options) -> RegionKernels:
    job, built = choice
    if isinstance(built, ProgramError):
        warn(fusion, "PyTorch runs", built)
        return in_pytorch(fusion)
    if job.automatic and built.estimated_us > SLOWER_BY * fusion.unfused_us:
        warn(
            fusion,
            "PyTorch runs",
            f"Auto's kernels are estimated at {built.estimated_us:.0f} us, and PyTorch's at {fusion.unfused_us:.0f}",
        )
        return in_pytorch(fusion)
    kernels = kernels_for(fusion, job, built, options)
    if options.record:
        kernels = plain(recording_in(options.record).counted(fusion, built.scheduled, kernels))
    if options.compare:
        kernels = plain(compared(fusion, built.scheduled, kernels, options.compare))
    return kernels


def link(regions: Sequence[Region], options: Options) -> dict[RegionFusion, RegionKernels]:
    by_device: dict[torch.device, dict[RegionFusion, None]] = {}
    for region in regions:
        by_device.setdefault(region.fusion.device, {})[region.fusion] = None
    kernels: dict[RegionFusion, RegionKernels] = {}
    for fusions in by_device.values():
        choices = dict(zip(fusions, automatic_choices(list(fusions), options), strict=True))
        if options.record:
            with_saved_steps(choices, recording_in(options.record))
        kernels |= {fusion: linked(fusion, choice, options) for fusion, choice in choices.items()}
    return kernels
