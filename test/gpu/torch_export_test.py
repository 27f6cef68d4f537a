"""Runs exports in PyTorch: torch_export_test.py PATH_OF_FUSESCOPE. Exits 77 without PyTorch and a GPU."""

import importlib.util
import json
import subprocess
import sys
import tempfile
import unittest
from pathlib import Path

try:
    import torch
except ImportError:
    torch = None

PROGRAM = sys.argv.pop(1)
ROOT = Path(__file__).resolve().parents[2]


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
        module = exported(
            {
                "inputs": [
                    {"name": "x", "dtype": "f32", "shape": [4]},
                    {"name": "i", "dtype": "i64", "shape": [2]},
                ],
                "ops": [{"out": "y", "op": "index_select", "in": ["x", "i"], "axis": 0}],
                "outputs": ["y"],
            }
        )
        x = normal(4)
        torch.testing.assert_close(module.run(x, torch.tensor([3, 0], device="cuda"))[0], x[[3, 0]])
        with self.assertRaises(IndexError):
            module.run(x, torch.tensor([4, 0], device="cuda"))


if __name__ == "__main__":
    if torch is None or not torch.cuda.is_available():
        print("skipped: this needs PyTorch and a GPU")
        sys.exit(77)
    unittest.main()
