"""A seeded slice of PyTorch's OpInfo samples. `opinfo.py` runs more."""

import random
import unittest
from unittest import mock

import opinfo
import torch
from fusescope.rules import RULES

COUNT, LEAST_RIGHT = 250, 180


class Samples(unittest.TestCase):
    def test_are_right_or_refused_with_a_cause(self):
        right = 0
        for number in range(COUNT):
            case = opinfo.drawn(number)
            kind, detail = opinfo.verdict_of(case)
            with self.subTest(f"{number}: {case}"):
                self.assertIn(kind, (opinfo.RIGHT, opinfo.BY_PYTORCH, opinfo.REFUSED), detail)
            right += kind == opinfo.RIGHT
        self.assertGreaterEqual(right, LEAST_RIGHT)

    def test_show_a_wrong_or_a_broken_rule(self):
        [op] = [op for op in opinfo.OPS if op.name == "cos"]
        cases = (opinfo.Case(op, random.Random(seed)) for seed in range(100))
        case = next(one for one in cases if one.dtype == torch.bfloat16 and one.tensors[0].numel() > 10)
        for rule, kind in [
            (RULES["cos"], opinfo.RIGHT),
            (lambda site, x: site.op("mul", site.op("cos", x), 1.05), opinfo.WRONG),
            (lambda site, x: site.op("cosine", x), opinfo.RAW),
        ]:
            with mock.patch.dict(RULES, cos=rule):
                self.assertEqual(opinfo.verdict_of(case).kind, kind)
