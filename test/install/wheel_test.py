"""Installs the wheel with pip, and uses it as a user would. Run it with `./dev test-wheel`."""

import os
import shutil
import subprocess
import sys
import tempfile
import unittest
from pathlib import Path

ROOT = Path(__file__).resolve().parents[2]
WORK = Path(tempfile.mkdtemp(prefix="fusescope-"))
VENV = WORK / "venv"
PACKAGES = VENV / f"lib/python{sys.version_info.major}.{sys.version_info.minor}/site-packages"
SAMPLE = [PACKAGES / "fusescope/installed/share/fusescope/samples/softmax.json", "--size", "M=8"]
ENVIRONMENT = {"PATH": f"{VENV}/bin:/usr/bin:/bin", "HOME": str(WORK), "CUDA_VISIBLE_DEVICES": ""}
MODEL = """
import torch

model, x = torch.nn.Sequential(torch.nn.Linear(8, 8), torch.nn.GELU()), torch.randn(4, 8)
fast = torch.compile(model, backend="fusescope", options={"simulate": True, "record": "recorded"})
torch.testing.assert_close(fast(x), model(x))

from fusescope.native import launcher

assert launcher().load
"""


def output(*command, environment=ENVIRONMENT):
    result = subprocess.run(command, cwd=WORK, env=environment, capture_output=True, text=True, check=False)
    assert result.returncode == 0, f"{command} exited {result.returncode}\n{result.stdout}{result.stderr}"
    return result.stdout


def setUpModule():
    unittest.addModuleCleanup(shutil.rmtree, WORK)
    output(sys.executable, "-m", "venv", VENV)
    [wheel] = (ROOT / "build/wheel").glob("*.whl")
    output(VENV / "bin/pip", "install", wheel, environment=os.environ)


class Wheel(unittest.TestCase):
    def test_runs_a_sample_without_pytorch(self):
        self.assertIn("right", output("fusescope", "run", *SAMPLE))
        self.assertIn("EXIT", output("fusescope", "show", *SAMPLE, "sass"))

    def test_takes_a_screenshot_and_draws_a_graph(self):
        output("fusescope", *SAMPLE, "--headless", "--screenshot", "window.png")
        output("fusescope", "graph", *SAMPLE, "fusion", "-o", "graph.png")
        self.assertGreater((WORK / "window.png").stat().st_size, 50_000)

    def test_loads_no_library_from_conda_or_the_checkout(self):
        for name in ("bin/fusescope", "bin/fusescope-window", "lib/fusescope_native.so"):
            self.assertNotRegex(
                output("ldd", PACKAGES / "fusescope/installed" / name), f"conda|{ROOT}|not found"
            )

    def test_compiles_a_model(self):
        [pytorch] = (ROOT / ".conda-torch").glob("lib/python3.??/site-packages")
        output("python", "-c", MODEL, environment=ENVIRONMENT | {"PYTHONPATH": str(pytorch)})
        self.assertIn("--kernel 1", output("fusescope", "rank", "recorded"))


if __name__ == "__main__":
    unittest.main()
