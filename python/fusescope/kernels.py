"""A fusion's kernels, made by the `fusescope` program and run on a GPU or in its simulator."""

import contextlib
import json
import math
import re
import shutil
import tempfile
import threading
import warnings
import weakref
from collections.abc import Sequence
from importlib import util
from pathlib import Path
from typing import Any
from urllib.parse import unquote

import numpy
import torch

from fusescope.building import Job, architecture_of, build, environment_for, has_gpu
from fusescope.documents import File, Knobs, names_of, refuse_other_fusion
from fusescope.draft import LOOKUPS, Value
from fusescope.errors import CheckError, ProgramError
from fusescope.extents import Sizes
from fusescope.fusion import Fusion
from fusescope.in_place import is_written_in_part
from fusescope.inference import FLOAT, category
from fusescope.layouts import copy_of, laid_out
from fusescope.native import Outputs, Variants, driver_loads_bundles
from fusescope.places import quoted
from fusescope.program import program

MOST_MODULES, MOST_LAYOUTS = 64, 1024
EXPORTING = threading.Lock()  # An export registers an operator.


def size_flags(sizes: Sizes) -> list[str]:
    return [f"--size={name}={value}" for name, value in sizes.items()]


def adds_floats(fusion: Fusion) -> bool:
    return any(
        op.kind == "scatter_add" and category(op.results[0].dtype) >= FLOAT for op in fusion.draft.written
    )


def must_repeat(fusion: Fusion) -> bool:
    """PyTorch's deterministic mode forbids atomic adds of floats."""
    return adds_floats(fusion) and torch.are_deterministic_algorithms_enabled()


def save_tensor(path: str | Path, tensor: torch.Tensor) -> None:
    in_numpy = tensor.dtype in (torch.float16, torch.float64) or not tensor.is_floating_point()
    numpy.save(path, (tensor if in_numpy else tensor.float()).numpy(force=True))


def save_with_knobs(file: Path, knobs: Knobs, copy: Path) -> None:
    settings = [f"--knob={name}={value}" for name, value in (knobs or {}).items()]
    try:
        program("export", file, *settings, "--as=json", "-o", copy)
    except ProgramError as error:
        # The caller gave a mapping, and has seen neither flags nor the console.
        said = re.sub(r"--knob (\S+)=(-?\d+)", r"knob `\1` = \2", str(error))
        raise ProgramError(re.sub(r"set_knob (\w+) (\d+)", r'{"\1": \2}', said)) from None


class Kernels:
    """With the steps of `file`, or else with Auto's."""

    def __init__(self, fusion: Fusion, file: File, exact: bool, knobs: Knobs = None) -> None:
        fusion.refuse_boundaries()
        self.fusion = fusion
        self.folder = tempfile.mkdtemp(prefix="fusescope-")
        weakref.finalize(self, shutil.rmtree, self.folder, ignore_errors=True)
        self.file = Path(self.folder, "fusion.json")
        self.is_automatic, self.exact = not file, exact
        self.adds_floats = adds_floats(fusion)
        fusion.save(self.file)
        self.document = fusion.document
        if file:
            own = json.loads(program("export", self.file, "--as=json"))
            self.file = Path(self.folder, "scheduled.json")
            save_with_knobs(Path(file).absolute(), knobs, self.file)
            self.document = json.loads(self.file.read_bytes())
            refuse_other_fusion(file, self.document, own)

    def flags(self) -> tuple[str, ...]:
        """For this call."""
        repeats = self.adds_floats and torch.are_deterministic_algorithms_enabled()
        if self.is_automatic:
            return ("--auto", "--exact") if self.exact or repeats else ("--auto",)
        if repeats and any(step.split()[0] == "atomic" for step in self.document.get("schedule", [])):
            message = (
                "the schedule has the step `atomic`, and PyTorch is told to use deterministic algorithms"
            )
            if not torch.is_deterministic_algorithms_warn_only_enabled():
                raise RuntimeError(message)
            warnings.warn(message, stacklevel=2)
        return ()

    def index_error(self, report: str) -> Exception:
        """What to raise for the program's report of an index out of range, which first names the lookup."""
        draft, named = self.fusion.draft, re.search(r"`(.*?)`", report)
        for op, entry in zip(draft.written, self.document["ops"], strict=False):
            if named and entry["out"] == named[1]:
                if op.results[0] in draft.checks:
                    return CheckError(draft.checks[op.results[0]])
                place = op.origin.rpartition(": ")[0]
                return IndexError(f"{op.origin}: {report}{quoted(place)}")
        return IndexError(report)

    def prepare(self, device: torch.device) -> None:
        """Does now what the first call would, so that a fault shows early."""

    def __call__(
        self, inputs: Sequence[torch.Tensor], sizes: Sizes, device: torch.device
    ) -> Sequence[torch.Tensor]:
        raise NotImplementedError


class GpuKernels(Kernels):
    def __init__(self, fusion: Fusion, file: File, exact: bool, knobs: Knobs = None) -> None:
        super().__init__(fusion, file, exact, knobs)
        draft = fusion.draft
        places = {value: k for k, value in enumerate(draft.inputs)}
        self.changed = [places[old] for old in draft.outputs.values() if old]
        self.has_checks = any(op.kind in (*LOOKUPS, "select") for op in draft.written)
        # To copy an input that is written only in part would cost more than the call.
        self.restorable = [
            places[old]
            for new, old in draft.outputs.items()
            if old and self.has_checks and (draft.checks or not is_written_in_part(draft, new))
        ]

    def launch(self, inputs: Sequence[torch.Tensor], sizes: Sizes, device: torch.device) -> Outputs:
        raise NotImplementedError

    def __call__(self, inputs: Sequence[torch.Tensor], sizes: Sizes, device: torch.device) -> Outputs:
        # A check fails only when the kernels have run. In a graph that ends the use of the GPU, so nothing is kept.
        may_raise = self.restorable and device.type == "cuda" and not torch.cuda.is_current_stream_capturing()
        backups = [(inputs[k].data, inputs[k].detach().clone()) for k in self.restorable] if may_raise else ()
        try:
            outputs = self.launch(inputs, sizes, device)
        except IndexError as error:
            for tensor, before in backups:
                tensor.copy_(before)
            raise self.index_error(str(error)) from None
        if self.changed:
            torch.autograd.graph.increment_version([inputs[k] for k in self.changed])
        return outputs


def refuse_other_device(device: torch.device) -> None:
    if device.type != "cuda":
        raise ValueError("no input is on a GPU; `compile(simulate=True)` runs the kernels without one")


class NativeKernels(GpuKernels):
    def __init__(self, fusion: Fusion, file: File, exact: bool, knobs: Knobs = None) -> None:
        super().__init__(fusion, file, exact, knobs)
        self.sizes = list(fusion.document.get("sizes", {}))
        self.layouts: dict[tuple[int, ...], list[Any]] = {}  # Of the inputs, by the sizes.
        self.variants: dict[Any, Variants] = {}  # By the device and the flags. Threads read it with no lock.

    def prepare(self, device: torch.device) -> None:
        if has_gpu(device):
            self.variants_for(self.fusion.document.get("sizes", {}), device)
        else:
            build(self._job(self.fusion.document.get("sizes", {}))._replace(compiles=False), device)

    def _job(self, sizes: Sizes) -> Job:
        text, chosen = self.file.read_text(encoding="utf-8"), {name: sizes[name] for name in self.sizes}
        return Job(text, chosen, automatic=self.is_automatic, exact="--exact" in self.flags())

    def variants_for(self, sizes: Sizes, device: torch.device) -> Variants:
        key = device, self.adds_floats and self.flags()
        if key not in self.variants:
            refuse_other_device(device)
            job = self._job(sizes)
            self.variants[key] = Variants(job, build(job, device), device, waits_for_checks=True)
        return self.variants[key]

    def _layouts_at(self, values: tuple[int, ...]) -> list[Any]:
        extents, sizes, layouts = self.fusion.draft.extents, dict(zip(self.sizes, values, strict=True)), []
        for value, declared in zip(self.fusion.draft.inputs, self.fusion.document["inputs"], strict=True):
            shape = tuple(extents.at(one, sizes) for one in extents.shape(value.example))
            strides = tuple(
                extents.at(extents.of(stride), sizes)
                if "strides" in declared
                else math.prod(shape[axis + 1 :])
                for axis, stride in enumerate(value.example.stride())
            )
            layouts.append((value.dtype, shape, strides))
        if len(self.layouts) >= MOST_LAYOUTS:
            self.layouts.clear()
        self.layouts[values] = layouts
        return layouts

    def launch(self, inputs: Sequence[torch.Tensor], sizes: Sizes, device: torch.device) -> Outputs:
        variants = self.variants_for(sizes, device)
        values = tuple(map(sizes.__getitem__, self.sizes))
        # A gradient arrives with any strides, as may a tensor that a hook has saved.
        arguments: list[Any] = [
            one
            if (one.dtype, one.shape, one.stride()) == layout and not (one.is_neg() or one.is_conj())
            else laid_out(one.resolve_conj().resolve_neg(), *layout)
            for one, layout in zip(inputs, self.layouts.get(values) or self._layouts_at(values), strict=True)
        ]
        if self.changed:
            self._part_from_changed(arguments)
        arguments += values
        outputs = variants.run(*arguments) or variants.find(*arguments)
        copied = {id(arguments[k]): inputs[k] for k in self.changed if arguments[k] is not inputs[k]}
        return (
            [copied[id(one)].copy_(one) if id(one) in copied else one for one in outputs]
            if copied
            else outputs
        )

    def _part_from_changed(self, tensors: list[torch.Tensor]) -> None:
        """What a tensor shares with an overwritten one must not change while it is read."""
        storages = {tensors[k].untyped_storage().data_ptr() for k in self.changed}
        for k, tensor in enumerate(tensors):
            if k not in self.changed and tensor.numel() and tensor.untyped_storage().data_ptr() in storages:
                tensors[k] = copy_of(tensor)


class ExportedKernels(GpuKernels):
    """For a driver before CUDA 13. An export compiles itself with the NVRTC that PyTorch brings."""

    def __init__(self, fusion: Fusion, file: File, exact: bool, knobs: Knobs = None) -> None:
        super().__init__(fusion, file, exact, knobs)
        # By the device and the flags. Threads read them with no lock.
        self.modules: dict[Any, tuple[Any, ...]] = {}

    def prepare(self, device: torch.device) -> None:
        self.module_for(self.fusion.document.get("sizes", {}), device)

    def _exported(self, sizes: Sizes, device: torch.device, own: Sequence[str]) -> Any:
        with tempfile.TemporaryDirectory(dir=self.folder) as folder:
            file = Path(folder, "kernels.py")
            flags = [f"--arch={architecture_of(device)}"] * has_gpu(device) + [*own, *size_flags(sizes)]
            program(
                "export", self.file, *flags, "--as=torch", "-o", file, environment=environment_for(device)
            )
            spec = util.spec_from_file_location(file.stem, file)
            assert spec and spec.loader
            module = util.module_from_spec(spec)
            spec.loader.exec_module(module)
        return module

    def _known_module(self, sizes: Sizes, key: Any) -> Any:
        for module in self.modules.get(key, ()):
            if all(need.holds(sizes) for need in module.FUSION.variants[-1].requirements):
                return module
        return None

    def module_for(self, sizes: Sizes, device: torch.device) -> Any:
        """A schedule may hold for one row length only. Another then gets kernels of its own."""
        key = device, self.flags()
        if module := self._known_module(sizes, key):
            return module
        with EXPORTING:
            if not (module := self._known_module(sizes, key)):
                module = self._exported(sizes, *key)
                self.modules[key] = (*self.modules.get(key, ()), module)[-MOST_MODULES:]
            return module

    def launch(self, inputs: Sequence[torch.Tensor], sizes: Sizes, device: torch.device) -> Outputs:
        refuse_other_device(device)
        # Not through its operator: PyTorch's wrapper of that is not safe while another thread traces.
        exported = self.module_for(sizes, device).FUSION
        with contextlib.nullcontext() if inputs else torch.cuda.device(device):
            made = exported.compute(*inputs)
        new = iter([made] if isinstance(made, torch.Tensor) else made or ())
        return [next(new) if one.overwrites is None else inputs[one.overwrites] for one in exported.outputs]


def gpu_kernels() -> type[GpuKernels]:
    return ExportedKernels if torch.cuda.is_available() and not driver_loads_bundles() else NativeKernels


class SimulatedKernels(Kernels):
    """Each call is also checked for races, and against the reference."""

    def __call__(
        self, inputs: Sequence[torch.Tensor], sizes: Sizes, device: torch.device
    ) -> Sequence[torch.Tensor]:
        draft = self.fusion.draft
        given = dict(zip(draft.inputs, inputs, strict=True))
        names = dict(
            zip(
                [*draft.inputs, *draft.outputs],
                names_of(self.document["inputs"] + self.document["outputs"]),
                strict=True,
            )
        )
        with tempfile.TemporaryDirectory(dir=self.folder) as folder:
            flags = []
            for k, (value, tensor) in enumerate(given.items()):
                save_tensor(f"{folder}/{k}.npy", tensor)
                flags.append(f"--input={names[value]}={folder}/{k}.npy")
            flags += [*self.flags(), *size_flags(sizes), "--device=sim", f"--save={folder}/out"]
            try:
                program("run", self.file, *flags)
            except ProgramError as error:
                if report := re.search(r"fault: (.*) \[index-out-of-range]", str(error)):
                    raise self.index_error(report[1]) from None
                raise
            saved = {
                unquote(path.stem): torch.from_numpy(numpy.load(path))
                for path in Path(folder, "out").iterdir()
            }
        return [
            given[overwrites].copy_(saved[names[value]])
            if overwrites
            else self._laid_out(value, saved[names[value]], device)
            for value, overwrites in draft.outputs.items()
        ]

    def _laid_out(self, output: Value, saved: torch.Tensor, device: torch.device) -> torch.Tensor:
        """The program saves every output row-major."""
        order = self.fusion.draft.output_order(output)
        outermost_first = sorted(range(len(order)), key=order.__getitem__, reverse=True)
        return torch.empty_permuted(
            saved.shape, outermost_first, dtype=output.example.dtype, device=device
        ).copy_(saved)
