"""The native launcher and the cache on disk, with a driver that runs nothing and writes down each launch."""

import contextlib
import ctypes
import os
import tempfile
import types
import unittest
import weakref
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path
from unittest import mock

import fusescope
import torch
from fusescope import native
from fusescope.building import Job, build, build_all
from fusescope.documents import text_of
from fusescope.program import program_path
from torch.utils._pytree import tree_map

CPU = torch.device("cpu")


def job_of(function, *examples, **named):
    document = fusescope.capture(function, *examples, **named).fusion.document
    return Job(text_of(document), document.get("sizes", {}))


class Case(unittest.TestCase):
    def setUp(self):
        self.cache = Path(self.enterContext(tempfile.TemporaryDirectory()), "cache")
        self.enterContext(mock.patch.dict(os.environ, FUSESCOPE_CACHE=str(self.cache)))


@unittest.skipIf(torch.cuda.is_available(), "the real driver is loaded")
class Launches(Case):
    def setUp(self):
        super().setUp()
        self.stub = ctypes.CDLL(str(program_path().parents[1] / "tests/libstub_driver.so"))
        self.stub.stub_calls.restype = ctypes.c_char_p
        self.made, self.alive = [], []
        host = types.SimpleNamespace(
            empty=self.empty, address=torch.Tensor.data_ptr, stream=lambda _: 0, device=lambda: 0, types=torch
        )
        self.enterContext(mock.patch.object(native, "host", lambda: host))
        self.enterContext(mock.patch.object(torch.cuda, "device", lambda _: contextlib.nullcontext()))
        self.calls()
        self.addCleanup(self.calls)

    def empty(self, shape, strides, dtype):
        self.alive.append([one() is not None for one in self.made])
        tensor = torch.empty_strided(shape, strides, dtype=dtype)
        self.made.append(weakref.ref(tensor))
        return tensor

    def calls(self, parameters=0, report=0):
        return [line.split() for line in self.stub.stub_calls(parameters, report).decode().splitlines()]

    def variants(self, *arguments, waits=False, **named):
        job = job_of(*arguments, **named)
        return native.Variants(job, build(job, CPU), torch.device("cpu", 0), waits)

    def test_pass_addresses_and_sizes_and_cover_all_elements(self):
        kernels = self.variants(lambda x: x.t() * 2, torch.empty(63, 100).t(), symbolic={"x": {1: "M"}})
        x = torch.empty(4095, 100).t()
        self.calls(parameters=3)
        (y,) = kernels.run(x, 4095)
        self.assertEqual((y.shape, y.stride()), ((4095, 100), (100, 1)))
        [[_, _, blocks, threads, *parameters]] = self.calls()
        self.assertEqual([*map(int, parameters)], [x.data_ptr(), y.data_ptr(), 4095])
        self.assertIn(x.numel() // (int(blocks) * int(threads)), range(17))

    def test_build_once_for_sizes_and_addresses_that_do_not_fit(self):
        kernels = self.variants(lambda x: x.softmax(-1), torch.empty(8, 512), symbolic={"x": {1: "N"}})
        for x in (torch.empty(8, 101), torch.empty(8 * 512 + 1)[1:].view(8, 512)):
            self.assertIsNone(kernels.first.run(x, x.shape[1]))
            self.assertEqual(self.calls(), [])
            before = len(kernels.known)
            for _ in range(2):
                self.assertEqual(kernels.find(x, x.shape[1])[0].shape, x.shape)
            self.assertEqual((len(kernels.known), len(self.calls())), (before + 1, 2))

    def test_give_back_what_they_overwrite(self):
        x = torch.empty(64)
        self.assertIs(self.variants(lambda x: x.mul_(2), x).run(x)[0], x)
        self.assertEqual(self.made, [])

    def test_free_a_temporary_after_its_last_use(self):
        def thrice(x):
            for _ in range(3):
                x = x - x.mean()
            return x

        x = torch.empty(1 << 22)
        outputs = self.variants(thrice, x).run(x)
        self.assertFalse(self.alive[-1][0])
        self.assertEqual([one() for one in self.made if one() is not None], [*outputs])

    def test_wait_for_a_bad_index_only_if_told_to(self):
        table, index = torch.empty(8, 4), torch.zeros(3, dtype=torch.long)
        self.calls(report=1)
        self.variants(lambda t, i: t[i], table, index).run(table, index)
        self.assertEqual([call[0] for call in self.calls(report=1)], ["launch"])
        with self.assertRaisesRegex(IndexError, "index"):
            self.variants(lambda t, i: t[i], table, index, waits=True).run(table, index)
        self.assertEqual([call[0] for call in self.calls()], ["memset", "launch"])

    def on_the_processor(self):
        def on_first(job, built, _, waits_for_checks):
            return native.Variants(job, built, torch.device("cpu", 0), waits_for_checks)

        self.enterContext(mock.patch("fusescope.kernels.refuse_other_device"))
        self.enterContext(mock.patch("fusescope.kernels.Variants", on_first))

    def test_of_a_replacement_get_each_tensor_as_they_declare_it(self):
        self.on_the_processor()
        x = torch.empty(4, 8).t()
        kernels = fusescope.capture(torch.exp, x).compile().dispatcher.first
        for given, is_copied in ((x, False), (x.contiguous(), True), (x._neg_view(), True)):
            self.calls(parameters=1)
            kernels([given], {}, CPU)
            self.assertEqual(int(self.calls()[0][-1]) != given.data_ptr(), is_copied)
        with self.assertRaisesRegex(RuntimeError, r"shape \(8, 4\)"):
            kernels([x[1:]], {}, CPU)

    def test_of_a_replacement_give_what_the_function_returns_and_repeat_what_it_changes(self):
        self.on_the_processor()
        x, seen = torch.empty(3, 5), []
        for function, is_short in [
            (lambda x: x.sum(0), True),
            (lambda x: (x.sum(1), (y := x.t() * 2), y), True),
            (lambda x: (x.sum(0), x), False),
            (lambda x: [x.sum(0)], False),
            (lambda x: seen.append(1) or x.sum(0), False),
            (lambda x: (x * 2)[1:], None),
        ]:
            fast = fusescope.capture(function, x, symbolic={"x": {0: "M"}}).compile()
            ours, theirs = fast(torch.empty(4, 5)), function(torch.empty(4, 5))
            self.assertEqual(*(tree_map(lambda y: (y.shape, y.stride()), one) for one in (ours, theirs)))
            self.assertIn(is_short, (None, bool(fast.dispatcher.compiled[0].shortcut)))
        self.assertEqual(seen, [1, 1])

    def test_time_each_kernel(self):
        x = torch.empty(1 << 22)
        self.assertEqual(self.variants(torch.sum, x).first.timed(x)[1], (125.0,) * len(self.calls()))

    def test_refuse_other_arguments_and_bundles(self):
        with self.assertRaisesRegex(TypeError, "inputs and then their sizes"):
            self.variants(torch.exp, torch.empty(4)).run()
        with self.assertRaisesRegex(ValueError, "this release"):
            native.launcher().load(build(job_of(torch.exp, torch.empty(4)), CPU).bundle[:-9], 0, False, None)


class Cache(Case):
    def entries(self):
        return {path: path.stat().st_ino for path in self.cache.iterdir()}

    def test_is_keyed_by_the_fusion_the_sizes_the_flags_and_the_card(self):
        job = job_of(torch.exp, torch.empty(64), symbolic={"x_0": {0: "M"}})
        first, entries = build(job, CPU), self.entries()
        self.assertEqual((build(job, CPU), self.entries()), (first, entries))
        others = [job._replace(sizes={"M": 7}), job._replace(exact=True), job._replace(general=True)]
        build_all([*others, job._replace(text=job.text.replace('"op": "exp"', '"op": "sin"'))], CPU)
        with mock.patch("fusescope.building.architecture_of", lambda _: "sm_90a,multiprocessors=16"):
            build(job, CPU)
        self.assertEqual(len(self.entries()), 6)

    def test_takes_a_damaged_entry_for_none(self):
        job = job_of(torch.exp, torch.empty(64))
        first, [path] = build(job, CPU), self.entries()
        whole = path.read_bytes()
        for damaged in (b"", whole[:-100], whole[:-2000] + b"?" + whole[-1999:]):
            path.write_bytes(damaged)
            self.assertEqual(build(job, CPU), first)
            self.assertEqual(path.read_bytes(), whole)

    def test_is_bounded_and_spares_other_files(self):
        self.cache.mkdir()
        for name in ("notes.txt", "1.fusescope-cache", "2.fusescope-cache.77-1.tmp"):
            (self.cache / name).write_bytes(bytes(1 << 20))
            os.utime(self.cache / name, (1, 1))
        with mock.patch.dict(os.environ, FUSESCOPE_CACHE_MB="1"):
            build(job_of(torch.exp, torch.empty(64)), CPU)
        self.assertEqual(sorted(path.stat().st_size >> 20 for path in self.entries()), [0, 1])
        self.assertTrue((self.cache / "notes.txt").exists())

    def test_serves_several_processes_and_may_be_unwritable(self):
        job = job_of(torch.exp, torch.empty(64))
        with ThreadPoolExecutor(4) as pool:
            results = set(pool.map(build, [job] * 4, [CPU] * 4))
        self.assertEqual((len(results), len(self.entries())), (1, 1))
        with mock.patch.dict(os.environ, FUSESCOPE_CACHE=f"{os.devnull}/cache"):
            self.assertEqual({build(job, CPU)}, results)
