"""Runs samples of PyTorch's OpInfo database through capture and the simulator, and compares them with eager.

./dev python test/python/opinfo.py 5000           cases 0 to 4,999
./dev python test/python/opinfo.py --only 17 803  those cases, with their tensors
./dev python test/python/opinfo.py --ops pool     those of the first 1,000 whose op matches
python test/python/opinfo.py 500 --device cuda    on a GPU, against its eager
"""

import argparse
import contextlib
import copy
import functools
import gc
import itertools
import math
import random
import re
import sys
import traceback
import types
import typing
import unittest
import warnings
from collections import Counter
from unittest import mock

import fusescope
import torch
import torch._export.utils
from fusescope.draft import TYPES
from torch.utils import _pytree as pytree

# The database imports this package only as a base of PyTorch's own test cases.
sys.modules.setdefault("expecttest", types.SimpleNamespace(TestCase=unittest.TestCase))
# Its import would forbid later changes to `torch.backends`.
with torch.backends.__allow_nonbracketed_mutation():
    from torch.testing._internal.common_methods_invocations import op_db
    from torch.testing._internal.opinfo.core import BinaryUfuncInfo, ReductionOpInfo, UnaryUfuncInfo

RIGHT, BY_PYTORCH, REFUSED, WRONG, RAW = VERDICTS = (
    "right",
    "right with a boundary",
    "refused",
    "silently wrong",
    "raw error",
)
AS_CPU = "as on the CPU only"
# Of the others, eager's own result is not defined.
OPS = sorted(
    (op for op in op_db if not re.search("empty|_(flash|efficient)_attention_forward", op.name)),
    key=lambda op: op.full_name,
)
WEIGHTS = {torch.float32: 4, torch.bfloat16: 4, torch.float16: 3, torch.float64: 2}
MOST_ELEMENTS = 4096
NUMBERS = [0, 1, -1, 2, 3, 7, 100, 300, 70000, True, 0.0, 0.1, 0.5, -2.5, 1e-6, 1e5]
# A float that is out of an integer's range has no defined cast.
TO_INTEGERS = ["byte", "char", "short", "int", "long", "to"]
# The least integer over -1 kills the process.
DIVISIONS = ["div", "fmod", "remainder", "floor_divide", "__rmod__", "gcd", "lcm"]

# It may loop for ever on a NaN.
ON_LAPACK = re.compile(
    r"linalg\.(?!vec|cross)|svd|lowrank|pinverse|norm\.nuc|matrix_exp|cholesky|qr|^lu|logdet"
)
# FFT, sparse tensors and linear algebra are left to libraries.
OUT_OF_SCOPE = re.compile(
    r"fft\.|i?stft|sparse|linalg\.|svd|lowrank|pinverse|norm\.nuc|matrix_exp|cholesky|qr|^lu|logdet|triangular_solve"
)
# With an infinite term, eager itself gives infinity on a CPU and NaN on a GPU, or by the order of the terms.
INFINITY_OR_NAN = re.compile(
    "(var|std)_mean|native_(layer|group)_norm|(batch|instance)_norm|_softmax_backward_data"
)


def stable_topk(x, k, dim=-1, largest=True, _is_sorted=True):
    return [one.narrow(dim, 0, k) for one in x.sort(dim=dim, descending=largest, stable=True)]


def stable_kthvalue(x, k, dim=-1, keepdim=False):
    kth = [one.narrow(dim, k - 1, 1) for one in x.sort(dim=dim, stable=True)]
    return kth if keepdim else [one.squeeze(dim) for one in kth]


# Eager chooses freely among equal elements, and we as a stable sort does.
STABLE = {"topk": stable_topk, "kthvalue": stable_kthvalue}


def is_elementwise(op):
    return isinstance(op, UnaryUfuncInfo | BinaryUfuncInfo)


def is_inexact(tensor):
    return tensor.is_floating_point() or tensor.is_complex()


def awkward_values(op, dtype, keywords):
    """Zeros and ties; and infinities, NaN and extremes where the result is defined whatever the order of terms."""
    if dtype == torch.bool:
        return [False, True]
    if dtype.is_complex:
        return [0, 1, -1, 1j, 2 - 2j]
    if not dtype.is_floating_point:
        least, most = torch.iinfo(dtype).min, torch.iinfo(dtype).max
        least += op.name in DIVISIONS and dtype.itemsize > 1
        return (
            [0, 1, 2, least, least + 1, most]
            if is_elementwise(op) or isinstance(op, ReductionOpInfo)
            else [0, 1]
        )
    plain = [0.0, -0.0, 1.0, -1.0, 0.5, -0.5, 2.5, 3.0, -3.0, 6.0]
    if (
        op.name in TO_INTEGERS
        or ON_LAPACK.search(op.full_name)
        or not (keywords.get("dtype") or dtype).is_floating_point
    ):
        return plain
    limits = torch.finfo(dtype)
    extremes = [limits.max, limits.min, limits.tiny, limits.eps, 262.0, -1000.0] if is_elementwise(op) else []
    return [*plain, math.inf, -math.inf, math.nan, *extremes]


class Case:
    """One call. `example` is captured, and `tensors` are passed to the replacement and to eager."""

    def __init__(self, op, draw):
        self.op, self.twists, self.symbolic, self.device = op, [], {}, "cpu"
        dtypes = [dtype for dtype in TYPES if dtype in op.supported_dtypes("cpu")]
        [self.dtype] = draw.choices(dtypes, [WEIGHTS.get(dtype, 1) for dtype in dtypes])
        torch.manual_seed(draw.getrandbits(32))
        random.seed(torch.initial_seed())  # Some samples draw their options from it.
        sample = draw.choice(list(itertools.islice(op.sample_inputs("cpu", self.dtype, set_seed=False), 100)))
        self.keywords = sample.kwargs
        self.leaves, self.structure = pytree.tree_flatten(((sample.input, *sample.args), sample.kwargs))
        data = [k for k, leaf in enumerate(self.leaves) if getattr(leaf, "dtype", None) == self.dtype]
        data = [k for k in data if isinstance(self.leaves[k], torch.Tensor)]
        if any(one.layout != torch.strided or one.numel() > MOST_ELEMENTS for one in self._tensors()):
            raise ValueError("the sample is sparse or large")
        if len(data) > 1 and draw.random() < 0.5:
            self._mix_types(draw, draw.choice(data), dtypes)
        if draw.random() < 0.6:
            self._make_awkward(draw, data)
        self.example = self.tensors = self._tensors()
        # Segments that no longer add up to their axis make eager read memory that nothing wrote.
        if draw.random() < 0.3 and op.name != "_segment_reduce":
            self._make_symbolic(draw)
        self.needs_gradients = (
            op.supports_autograd and is_inexact(torch.empty(0, dtype=self.dtype)) and draw.random() < 0.4
        )
        self.twists += ["gradients"] * self.needs_gradients
        self.seed = draw.getrandbits(32)
        self.eager = self.outcome(self.function)
        if self.eager[:1] and self.eager[0] is NotImplemented:
            raise TypeError("the operator does not take these operands")

    def __str__(self):
        return f"{self.op.full_name} {self.dtype} {', '.join(self.twists)}"

    def on(self, device):
        """The same call on another device. The CPU has drawn it, since it survives a bad index."""
        other = copy.copy(self)
        other.device = device
        other.leaves = [
            device if isinstance(leaf, str | torch.device) and str(leaf) == "cpu" else leaf
            for leaf in self.leaves
        ]
        with warnings.catch_warnings(action="ignore"):
            other.eager = other.outcome(other.function)
        return other

    def with_stable_ties(self):
        other = copy.copy(self)
        other.op = copy.copy(self.op)
        other.op.op = STABLE[self.op.name]
        other.eager = other.outcome(other.function)
        return other

    def _tensors(self):
        return [leaf for leaf in self.leaves if isinstance(leaf, torch.Tensor)]

    def _mix_types(self, draw, place, dtypes):
        self.twists.append("mixed types")
        form = draw.choice(["tensor", "rank 0", "number"]) if is_elementwise(self.op) else "tensor"
        dtype = draw.choice([dtype for dtype in dtypes if dtype.is_complex == self.dtype.is_complex])
        if form == "tensor":
            self.leaves[place] = self.leaves[place].to(dtype)
        else:
            number = draw.choice(NUMBERS + [math.inf] * dtype.is_floating_point)
            self.leaves[place] = number if form == "number" else torch.tensor(number).to(dtype)

    def _make_awkward(self, draw, places):
        self.twists.append("awkward values")
        for place in places:
            if isinstance(tensor := self.leaves[place], torch.Tensor):
                # A few at a time, or every reduction would be NaN.
                values = draw.choices(
                    awkward_values(self.op, tensor.dtype, self.keywords),
                    k=8 if is_elementwise(self.op) else 3,
                )
                chosen = torch.tensor(values, dtype=tensor.dtype)[torch.randint(len(values), tensor.shape)]
                share = draw.choice([0.1, 0.5, 1])
                self.leaves[place] = torch.where(torch.rand(tensor.shape) < share, chosen, tensor)

    def _make_symbolic(self, draw):
        """Every axis of one length is the size M, which has another value in the call."""
        if lengths := sorted({length for tensor in self.example for length in tensor.shape if length > 1}):
            old = draw.choice(lengths)
            new = draw.choice([1, 2, old - 1, old, old + 1, 2 * old + 1])
            self.twists.append(f"M from {old} to {new}")
            self.tensors = list(self.example)
            for k, tensor in enumerate(self.example):
                for axis in (axis for axis, length in enumerate(tensor.shape) if length == old):
                    self.symbolic.setdefault(f"x_{k}", {})[axis] = "M"
                    self.tensors[k] = self.tensors[k].index_select(axis, torch.arange(new) % old)

    @property
    def function(self):
        op, structure = self.op.op, self.structure
        leaves = [Ellipsis if isinstance(leaf, torch.Tensor) else (leaf,) for leaf in self.leaves]

        def function(*x):
            remaining = iter(x)
            given = [next(remaining) if leaf is Ellipsis else leaf[0] for leaf in leaves]
            arguments, keywords = pytree.tree_unflatten(given, structure)
            return op(*arguments, **keywords)

        return function

    def arguments(self, tensors, widen=False):
        copies = [copy.deepcopy(tensor.detach()).to(self.device) for tensor in tensors]
        if widen and is_elementwise(self.op):
            # With gaps, for eager's scalar loop: at a NaN, its vector loop may give another gradient.
            copies = [torch.stack([one, one], -1) for one in copies]
        if widen:
            copies = [
                one.to(torch.complex128 if one.is_complex() else torch.float64) if is_inexact(one) else one
                for one in copies
            ]
            copies = [one[..., 0] if is_elementwise(self.op) else one for one in copies]
        return [one.requires_grad_(self.needs_gradients and is_inexact(one)) for one in copies]

    def outcome(self, function, widen=False):
        """The results, the arguments after the call, and the gradients."""
        arguments = self.arguments(self.tensors, widen)
        results = pytree.tree_leaves(function(*arguments))
        leaves = [one for one in arguments if one.requires_grad]
        roots = [one for one in results if getattr(one, "requires_grad", False)]
        generator = torch.Generator().manual_seed(self.seed)
        # Eighths are the same in every type.
        arriving = [(torch.randint(-16, 17, one.shape, generator=generator) / 8).to(one) for one in roots]
        gradients = (
            torch.autograd.grad(roots, leaves, arriving, allow_unused=True) if roots else [None] * len(leaves)
        )
        gradients = [
            torch.zeros_like(leaf) if one is None else one
            for one, leaf in zip(gradients, leaves, strict=True)
        ]
        return pytree.tree_map_only(torch.Tensor, torch.Tensor.cpu, [*results, *arguments, *gradients])


def op_of(number):
    """The ops take turns."""
    return OPS[number * 7919 % len(OPS)]


def drawn(number):
    """The case of this number, which eager computes with no error."""
    draw = random.Random(number)
    for attempt in itertools.count():
        try:
            with warnings.catch_warnings(action="ignore"):
                return Case(OPS[(number * 7919 + attempt // 8) % len(OPS)], draw)
        except Exception:  # noqa: BLE001, S112  # The twists have made the call invalid.
            continue


def largest(tensor):
    magnitudes = tensor.detach().to(torch.complex128).abs()
    return float(magnitudes[magnitudes.isfinite()].max()) if magnitudes.isfinite().any() else 0.0


def mismatches(case, ours, eager, exact, is_gradient):
    """The elements that are near neither eager's nor those that eager gives in `f64`."""
    if not is_inexact(eager):
        return ours != eager
    inputs = [one for one in case.tensors if is_inexact(one)]
    epsilon = max(torch.finfo(one.dtype).eps for one in [eager, *inputs])
    working = min(epsilon, torch.finfo(torch.float32).eps)
    relative, absolute = 2 * epsilon + 16 * working, 4 * working + torch.finfo(eager.dtype).tiny * epsilon
    wide = torch.complex128 if eager.is_complex() else torch.float64
    references = [eager.to(wide), exact.to(wide), exact.to(eager.dtype).to(wide)]
    if not is_elementwise(case.op) or is_gradient:
        # Terms may cancel, so an error counts against the whole tensor.
        scale = 0 if is_elementwise(case.op) else max(map(largest, inputs), default=0)
        absolute += (
            relative * largest(exact) + 16 * working * scale + 2 * largest(references[0] - references[1])
        )
    near = [torch.isclose(ours.to(wide), one, relative, absolute, equal_nan=True) for one in references]
    if INFINITY_OR_NAN.search(case.op.name):
        near.append(~ours.isfinite() & ~eager.isfinite())
    if case.op.name.endswith("prod") and is_gradient:
        # Eager divides the product by each factor, unless one is 0. We multiply the others.
        near.append(~eager.isfinite())
    return ~torch.stack(near).any(0)


def difference(case, outcome):
    """What is wrong with it, or None."""
    try:
        exact = case.outcome(case.function, widen=True)
    except Exception:  # noqa: BLE001  # Such as a `dtype` argument that is narrower than `f64`.
        exact = case.eager
    if len(outcome) != len(case.eager):
        return f"{len(outcome)} values for {len(case.eager)}"
    first_gradient = len(outcome) - case.needs_gradients * sum(map(is_inexact, case.tensors))
    for k, (ours, eager, wide) in enumerate(zip(outcome, case.eager, exact, strict=True)):
        if not isinstance(eager, torch.Tensor) or not isinstance(ours, torch.Tensor):
            if type(ours) is not type(eager) or ours != eager:
                return f"value {k} is {ours} for {eager}"
        elif (ours.dtype, ours.shape) != (eager.dtype, eager.shape):
            return f"value {k} is {ours.dtype}{list(ours.shape)} for {eager.dtype}{list(eager.shape)}"
        elif (
            bad := mismatches(case, ours.detach(), eager.detach(), wide.detach(), k >= first_gradient)
        ).any():
            first = [one.detach()[bad][:3].tolist() for one in (ours, eager, wide)]
            return "value {} has {} of {} wrong: {} for {}, in f64 {}".format(
                k, int(bad.sum()), bad.numel(), *first
            )
    return None


composite_ops = functools.cache(torch._export.utils._collect_all_valid_cia_ops)


@contextlib.contextmanager
def quicker_export():
    """Each export would list PyTorch's ops again, and evaluate two uncached type annotations for each."""
    with (
        mock.patch("torch.export.exported_program._collect_all_valid_cia_ops", lambda: set(composite_ops())),
        mock.patch("torch._ops.Callable", typing.Callable),
    ):
        yield


class Verdict(typing.NamedTuple):
    kind: str
    detail: str = ""


def verdict_of(case, on_cpu=None):
    """`on_cpu` is the same case there, if this one is on a GPU."""
    with warnings.catch_warnings(action="ignore"), quicker_export():
        try:
            captured = fusescope.capture(case.function, *case.arguments(case.example), symbolic=case.symbolic)
            fast = captured.compile(simulate=case.device == "cpu")
            outcome = case.outcome(fast)
        except Exception as error:  # noqa: BLE001
            # A replacement raises ValueError itself for a call that its capture does not cover.
            *_, last = traceback.extract_tb(error.__traceback__)
            is_ours = (
                type(error) is ValueError
                and last.filename.startswith(fusescope.__path__[0])
                and last.line.startswith("raise")
            )
            if isinstance(error, fusescope.CaptureError) or is_ours:
                return Verdict(REFUSED, str(error))
            return Verdict(RAW, f"{type(error).__name__}: {error}\n{traceback.format_exc()}")
        wrong = difference(case, outcome)
        if wrong and case.op.name in STABLE and case.tensors[0].dim():
            wrong = difference(case.with_stable_ties(), outcome)
        if wrong and on_cpu and not difference(on_cpu, outcome):
            return Verdict(AS_CPU, wrong)
    traces = [one.trace for one in fast.dispatcher.compiled]
    has_boundary = any(
        part and part.draft.boundaries for one in traces for part in (one.fusion, one.backward)
    )
    return Verdict(WRONG, wrong) if wrong else Verdict(BY_PYTORCH if has_boundary else RIGHT)


def main():
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawTextHelpFormatter)
    parser.add_argument("count", type=int, nargs="?", default=1000)
    parser.add_argument("--first", type=int, default=0, help="the number of the first case")
    parser.add_argument("--only", type=int, nargs="+", metavar="CASE")
    parser.add_argument("--ops", default="", metavar="PATTERN", help="only the ops whose names match")
    parser.add_argument("--refusals", action="store_true", help="print the cause of each")
    parser.add_argument("--device", default="cpu", help="of the kernels and of eager; cpu is the simulator")
    options = parser.parse_args()
    gc.freeze()  # Or each collection would go through the whole database.
    counts, in_scope = Counter(), Counter()
    for number in options.only or range(options.first, options.first + options.count):
        if not re.search(options.ops, op_of(number).full_name):
            continue
        case = drawn(number)
        if options.device == "cpu":
            kind, detail = verdict_of(case)
        else:
            try:
                moved = case.on(options.device)
            except Exception as error:  # noqa: BLE001
                print(f"{number}: eager rejects it there: {case}: {str(error).splitlines()[:1]}", flush=True)
                torch.accelerator.synchronize()  # After an assertion on the device, it ends the run.
                continue
            kind, detail = verdict_of(moved, case)
        counts[kind] += 1
        in_scope[kind] += not OUT_OF_SCOPE.search(case.op.full_name)
        if options.only:
            print(
                f"{number}: {kind}: {case}: {detail}",
                pytree.tree_unflatten(case.leaves, case.structure),
                sep="\n",
            )
        elif kind in (WRONG, RAW, AS_CPU) or (kind == REFUSED and options.refusals):
            print(f"{number}: {kind}: {case}: {detail.splitlines()[0]}", flush=True)
    print(", ".join(f"{counts[kind]} {kind}" for kind in dict.fromkeys([*VERDICTS, *counts])))
    print(f"Without FFT, sparse and linear algebra, {in_scope[RIGHT]} of {in_scope.total()} are right")
    return 1 if counts[WRONG] or counts[RAW] else 0


if __name__ == "__main__":
    sys.exit(main())
