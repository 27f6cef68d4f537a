"""Runs exports in PyTorch: torch_export_test.py PATH_OF_FUSESCOPE. Exits 77 without PyTorch and a GPU."""

import ctypes
import functools
import importlib.util
import json
import subprocess
import sys
import tempfile
import unittest
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path
from unittest import mock

try:
    import torch
    import torch.cuda.green_contexts
except ImportError:
    torch = None

PROGRAM = sys.argv.pop(1)
ROOT = Path(__file__).resolve().parents[2]
FUSIONS = ROOT / "test/gpu/fusions"
SMALL_PRODUCT = [
    ROOT / "test/workloads/gemm_tn.json",
    "--auto",
    "--size=M=256",
    "--size=N=256",
    "--size=K=256",
]


def exported(fusion, *flags):
    with tempfile.TemporaryDirectory() as folder:
        source = Path(folder, "fusion.json")
        source.write_text(
            fusion.read_text() if isinstance(fusion, Path) else json.dumps({"format": 1, **fusion})
        )
        target = Path(folder, "exported.py")
        subprocess.run([PROGRAM, "export", source, "--as", "torch", "-o", target, *flags], check=True)
        spec = importlib.util.spec_from_file_location("exported", target)
        module = sys.modules["exported"] = importlib.util.module_from_spec(spec)
        spec.loader.exec_module(module)
        return module


def normal(*shape, dtype=None):
    return torch.randn(*shape, device="cuda", dtype=dtype)


class Softmax(unittest.TestCase):
    @classmethod
    def setUpClass(cls):
        cls.module = exported(ROOT / "test/workloads/softmax.json", "--auto")

    def check(self, x, y):
        torch.testing.assert_close(y, x.float().softmax(-1).bfloat16())

    def test_any_batch_alignment_and_layout(self):
        flat = normal(7 * 4096 + 1, dtype=torch.bfloat16)
        for x in flat[:-1].view(7, 4096), flat[1:].view(7, 4096), flat[:-1].view(4096, 7).t():
            self.check(x, *self.module.run(x))

    def test_it_raises_outside_its_sizes(self):
        self.assertIn("N == 4096", self.module.__doc__)
        with self.assertRaisesRegex(ValueError, "N == 4096"):
            self.module.run(normal(2, 100, dtype=torch.bfloat16))
        with self.assertRaisesRegex(TypeError, "x must be torch.bfloat16 with 2 axes"):
            self.module.run(normal(2, 4096))
        with self.assertRaisesRegex(ValueError, "CUDA device"):
            self.module.run(torch.zeros(2, 4096, dtype=torch.bfloat16))

    def test_compile_and_graphs(self):
        compiled = torch.compile(lambda x: self.module.run(x * 2)[0], fullgraph=True)
        for rows in 3, 5:
            x = normal(rows, 4096, dtype=torch.bfloat16)
            self.check(x * 2, compiled(x))
        graph = torch.cuda.CUDAGraph()
        with torch.cuda.graph(graph):
            (y,) = self.module.run(x)
        x.normal_()
        graph.replay()
        self.check(x, y)


class Others(unittest.TestCase):
    def test_a_backward_can_be_attached(self):
        module = exported(
            {
                "sizes": {"N": 1000},
                "inputs": [
                    {"name": "x", "dtype": "f32", "shape": ["N"]},
                    {"name": "k", "dtype": "f64", "value": 2},
                ],
                "ops": [{"out": "y", "op": "mul", "in": ["x", "k"]}],
                "outputs": ["y"],
            },
            "--auto",
        )
        module.op.register_autograd(
            lambda context, grad: (module.op(grad, context.k), None),
            setup_context=lambda ctx, inputs, output: setattr(ctx, "k", inputs[1]),
        )
        x = normal(33).requires_grad_()
        torch.library.opcheck(module.op, (x, 3.0))
        module.run(x, 3.0)[0].sum().backward()
        torch.testing.assert_close(x.grad, torch.full_like(x, 3))

    def test_several_kernels_and_counters(self):
        for name, x, axis in (
            ("column_sum", normal(999, 4096).bfloat16(), 0),
            ("total_sum", normal(1 << 22), 0),
        ):
            module = exported(ROOT / f"test/workloads/{name}.json", "--auto")
            for _ in range(2):
                torch.testing.assert_close(
                    module.run(x)[0].double(), x.double().sum(axis), atol=1e-2, rtol=1e-5
                )

    def test_an_overwritten_input_and_odd_names(self):
        odd = 'a"""\\né'
        module = exported(
            {
                "name": odd,
                "sizes": {"N": 64},
                "inputs": [{"name": name, "dtype": "f32", "shape": ["N", "N"]} for name in (odd, "class")],
                "ops": [
                    {"out": "t", "op": "permute", "in": ["class"], "axes": [1, 0]},
                    {"out": "y", "op": "add", "in": [odd, "t"]},
                ],
                "outputs": [{"name": "y", "overwrites": odd}],
            },
            "--auto",
        )
        x = normal(64, 64)
        torch.library.opcheck(module.op, (x, normal(64, 64)))
        for given in x, x.t():
            expected = given + given.t()
            self.assertIs(module.run(given, given)[0], given)
            torch.testing.assert_close(given, expected)

    def test_an_index_out_of_range_raises(self):
        module = exported(FUSIONS / "lookup.json")
        x = normal(4)
        torch.testing.assert_close(module.run(x, torch.tensor([3, 0], device="cuda"))[0], x[[3, 0]])
        with self.assertRaises(IndexError):
            module.run(x, torch.tensor([4, 0], device="cuda"))


def current_context():
    context = ctypes.c_void_p()
    ctypes.CDLL("libcuda.so.1").cuCtxGetCurrent(ctypes.byref(context))
    return context.value


@functools.cache
def green_context():
    return torch.cuda.green_contexts.GreenContext.create(num_sms=16, device_id=0)


def on_threads(work, arguments):
    with ThreadPoolExecutor(len(arguments)) as pool:
        return list(pool.map(work, arguments))


def whole_numbers(*shape, dtype=None):
    """Sums of these are exact in any order."""
    return torch.randint(-1, 2, shape, device="cuda").to(dtype or torch.float32)


def replay_with_a_bad_index():
    module = exported(FUSIONS / "lookup.json")
    x, i = normal(4), torch.tensor([3, 0], device="cuda")
    module.run(x, i)
    graph = torch.cuda.CUDAGraph()
    with torch.cuda.graph(graph):
        (y,) = module.run(x, i)
    graph.replay()
    print("right:", torch.equal(y, x[i]), flush=True)
    i[0] = 4
    graph.replay()
    torch.cuda.synchronize()


class Launches(unittest.TestCase):
    @classmethod
    def setUpClass(cls):
        cls.staged = exported(FUSIONS / "staged_rows.json")
        cls.product = exported(*SMALL_PRODUCT)

    def check_staged(self, x):
        self.assertTrue(torch.equal(self.staged.run(x)[0], (x + x).flip(1)))

    def test_threads_call_at_different_sizes(self):
        def calls(x):
            for _ in range(3000):
                self.staged.run(x)
            self.check_staged(x)

        on_threads(calls, [normal(2, n) for n in (256, 13000, 16000)])

    def test_a_thread_without_a_context(self):
        a = whole_numbers(256, 256, dtype=torch.bfloat16)
        self.product.run(a, a)  # So that the thread's memory comes from the cache, with no call of CUDA.
        (y,) = on_threads(lambda a: self.product.run(a, a)[0], [a])
        self.assertTrue(torch.equal(y, a @ a.t()))

    def check_in_a_green_context(self, check):
        """The kernels are first loaded there, and then used outside it."""
        torch.cuda.synchronize()
        green, primary = green_context(), current_context()
        green.set_context()
        try:
            pushed = current_context()
            self.assertNotEqual(pushed, primary)
            check()
            self.assertEqual(current_context(), pushed)
        finally:
            green.pop_context()
        check()

    def test_a_green_context_stays_current(self):
        a, x = whole_numbers(256, 256, dtype=torch.bfloat16), normal(2, 16000)
        expected = a @ a.t()
        self.check_in_a_green_context(
            lambda: self.assertTrue(torch.equal(self.product.run(a, a)[0], expected))
        )
        self.check_staged(x)
        self.check_in_a_green_context(lambda: self.check_staged(x))

    def test_a_green_context_takes_a_cooperative_grid(self):
        module, x = exported(FUSIONS / "waiting_rows.json"), whole_numbers(4, 4096)
        expected = x - x.sum(1, keepdim=True)
        self.check_in_a_green_context(lambda: self.assertTrue(torch.equal(module.run(x)[0], expected)))

    def test_another_device_than_the_current_one(self):
        if torch.cuda.device_count() < 2:
            self.skipTest("it needs two GPUs")
        for device in 0, 1, 0:
            self.check_staged(normal(2, 16000).to(device))
            self.assertEqual(torch.cuda.current_device(), 0)

    def test_streams_and_replays_share_no_workspace_or_map(self):
        cases = [
            (
                exported(FUSIONS / "waiting_rows.json").run,
                (4, 4096),
                None,
                lambda x: x - x.sum(1, keepdim=True),
            ),
            (exported(ROOT / "test/workloads/total_sum.json", "--auto").run, (1 << 22,), None, torch.sum),
            (lambda a: self.product.run(a, a), (256, 256), torch.bfloat16, lambda a: a @ a.t()),
        ]
        for run, shape, dtype, eager in cases:
            lanes = []
            for _ in range(4):
                x, graph = whole_numbers(*shape, dtype=dtype), torch.cuda.CUDAGraph()
                run(x)
                with torch.cuda.graph(graph):
                    (y,) = run(x)
                x.neg_()
                lanes.append((x, y, eager(x), graph, torch.cuda.Stream()))
            torch.cuda.synchronize()
            wrong = []
            for x, y, expected, graph, stream in lanes * 50:
                with torch.cuda.stream(stream):
                    y.zero_()
                    graph.replay()
                    wrong += [(y != expected).any(), (run(x)[0] != expected).any()]
            torch.cuda.synchronize()
            self.assertFalse(torch.stack(wrong).any())

    def test_views_at_unaligned_offsets(self):
        flat = whole_numbers(256 * 256 + 8, dtype=torch.bfloat16)
        for first, second in (0, 1), (3, 0), (5, 4):
            a, b = (flat[at : at + 256 * 256].view(256, 256) for at in (first, second))
            self.assertTrue(torch.equal(self.product.run(a, b)[0], a @ b.t()))
        graph = torch.cuda.CUDAGraph()
        with torch.cuda.graph(graph):
            (y,) = self.product.run(a, b)
        flat.copy_(flat.flip(0))
        graph.replay()
        self.assertTrue(torch.equal(y, a @ b.t()))

    def test_a_bad_index_in_a_graph_asserts(self):
        # In a process of its own, since an assertion ends the context.
        command = [sys.executable, __file__, PROGRAM, "--replay-with-a-bad-index"]
        finished = subprocess.run(command, capture_output=True, text=True, check=False)
        self.assertIn("right: True", finished.stdout)
        self.assertIn("device-side assert", finished.stderr)

    def test_an_export_for_an_older_card_runs_also_as_ptx(self):
        module = exported(*SMALL_PRODUCT, "--arch=sm_80")
        a = whole_numbers(256, 256, dtype=torch.bfloat16)
        self.assertTrue(torch.equal(module.run(a, a)[0], a @ a.t()))
        module.function_of.cache_clear()
        self.assertIn(b".target sm_80", module.compiled(module.BEST, 81))
        with mock.patch("torch.cuda.get_device_capability", return_value=(8, 1)):
            self.assertTrue(torch.equal(module.run(a, a)[0], a @ a.t()))

    def test_a_card_that_lacks_an_instruction_is_named(self):
        module = exported(*SMALL_PRODUCT, "--arch=sm_90a")
        a = normal(256, 256, dtype=torch.bfloat16)
        with (
            mock.patch("torch.cuda.get_device_capability", return_value=(8, 0)),
            self.assertRaisesRegex(RuntimeError, "exported for sm_90a, cannot run on"),
        ):
            module.run(a, a)


if __name__ == "__main__":
    if torch is None or not torch.cuda.is_available():
        print("skipped: this needs PyTorch and a GPU")
        sys.exit(77)
    if "--replay-with-a-bad-index" in sys.argv:
        replay_with_a_bad_index()
    else:
        unittest.main()
