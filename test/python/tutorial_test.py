import contextlib
import os
import re
import runpy
import subprocess
import sys
import tempfile
import unittest
from pathlib import Path

DOCS = Path(__file__).resolve().parents[2] / "docs"


class Tutorial(unittest.TestCase):
    def follow(self, page, saves_python_as=None):
        self.enterContext(contextlib.chdir(self.enterContext(tempfile.TemporaryDirectory())))
        path = f"{Path(os.environ['FUSESCOPE_PROGRAM']).parent}:{Path(sys.executable).parent}:{os.environ['PATH']}"
        variables, printed = {}, ""
        for k, (language, code) in enumerate(
            re.findall(r"```(\w+)\n(.*?)```", (DOCS / page).read_text(), re.DOTALL)
        ):
            if language == "python":
                script = Path(saves_python_as or f"block_{k}.py").absolute()
                script.write_text(code)
                variables = {} if saves_python_as else runpy.run_path(str(script), variables)
            elif language == "sh":
                printed = subprocess.check_output(
                    ["sh", "-ec", code], env=os.environ | {"PATH": path}, text=True
                )
            else:
                self.assertIn(code.strip(), printed)

    def test_of_a_model_runs_and_prints_what_it_shows(self):
        self.follow("models-tutorial.md", saves_python_as="model.py")

    def test_of_a_function_runs_and_prints_what_it_shows(self):
        self.follow("pytorch-tutorial.md")
        self.assertIn("approximate", Path("gated_norm_kernel.py").read_text())
        self.assertIn('"out": "power"', Path("gated_norm.json").read_text())
