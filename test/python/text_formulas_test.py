"""A formula in a fusion's text means what the same words mean in PyTorch."""

import math
import tempfile
import unittest
from pathlib import Path

import numpy
import torch
import torch.nn.functional as F
from fusescope.program import program

FORMULAS = [
    "F.softmax(x @ x.T * 0.125, dim=-1) @ x",
    "F.log_softmax(x, 0) - F.silu(x) * F.gelu(x) + F.gelu(x, approximate='tanh')",
    "F.softplus(x * 30) + F.leaky_relu(x, 0.2) + torch.square(x)",
    "F.layer_norm(x, (N,), w, w) + F.layer_norm(x, x.shape, eps=0.5)",
    "F.rms_norm(x, (N,), w, eps=1e-3) + x.std(1, keepdim=True) + x.var(0)",
    "-x**2 + 2**-x / math.sqrt(N) - N**-0.5 * x * (N / 4)",
    "x.masked_fill(torch.arange(N) > 2, float('-inf')).amax(dim=1)",
    "torch.where((x > 0) & ~(w >= 0.5), x.clamp(min=0.3), x.clamp(-0.2, 0.1))",
    "torch.cat([x[1:, ::2], x[:-1, 1::2]], 1)[..., None, :] + x[-1, 3] + x[:, 2:-1].sum()",
    "x[i].view(2, -1).transpose(0, 1).unsqueeze(1).cumsum(0)",
    "(i - 3) // 2 + (i - 3) % 2 * 10 + (i << 2 | 1) + (x[0, :4] * 10 // 3).long()",
]


class Formulas(unittest.TestCase):
    def test_have_pytorchs_values(self):
        torch.manual_seed(0)
        inputs = {"x": torch.randn(5, 6), "w": torch.rand(6), "i": torch.tensor([4, 0, 2, 2])}
        lines = ["size N = 6", "input x f32[5, N]", "input w f32[N]", "input i i64[4]"]
        for number, formula in enumerate(FORMULAS):
            lines += [f"y{number} = {formula}", f"output y{number}"]
        with tempfile.TemporaryDirectory() as name:
            folder = Path(name)
            (folder / "fusion.txt").write_text("\r\n".join(lines), encoding="utf-8-sig")
            flags = []
            for key, tensor in inputs.items():
                numpy.save(folder / f"{key}.npy", tensor.numpy())
                flags += ["--input", f"{key}={folder / key}.npy"]
            program("run", folder / "fusion.txt", "--device", "sim", "--save", folder / "out", *flags)
            for number, formula in enumerate(FORMULAS):
                with self.subTest(formula):
                    expected = eval(formula, {"torch": torch, "F": F, "math": math, "N": 6, **inputs})
                    torch.testing.assert_close(
                        torch.from_numpy(numpy.load(folder / f"out/y{number}.npy")), expected
                    )
