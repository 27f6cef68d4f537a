import inspect
import unittest

import fusescope
import torch
from functions import CASES, check_against_eager


class OrdinaryFunctions(unittest.TestCase):
    def test_match_eager_in_the_simulator_at_another_batch(self):
        for name, case in CASES.items():
            with self.subTest(name):
                torch.manual_seed(0)
                first = next(iter(inspect.signature(case.function).parameters))
                captured = fusescope.capture(case.function, *case.inputs(40, 384), symbolic={first: {0: "M"}})
                self.assertIn("M", captured.fusion.document["sizes"])
                check_against_eager(case, captured.compile(simulate=True), case.inputs(24, 384))
