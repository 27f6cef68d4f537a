"""Every refusal names a line of the user's code: the one at fault, or else the call."""

import re
import unittest
import warnings

import fusescope
import torch
from torch import nn, randn


def leaf():
    return randn(3).requires_grad_()


class Refusals(unittest.TestCase):
    def setUp(self):
        self.enterContext(warnings.catch_warnings(action="ignore"))

    def assert_at(self, line, cause, function, *arguments):
        with self.assertRaisesRegex(fusescope.CaptureError, cause) as raised:
            ours = fusescope.capture(function, *arguments).compile(simulate=True)
            ours(*arguments), ours(*arguments)
        place = re.search(r"(\w+\.py):(\d+)", str(raised.exception))
        self.assertEqual(place[1], "lines_test.py")
        if line:
            self.assertEqual(int(place[2]), line)

    def test_name_the_line_at_fault(self):
        total, numbers, noted = torch.zeros(3), iter([1]), []

        def under_no_grad(x):
            with torch.no_grad(), torch.autocast("cpu"):
                return x.as_strided([2], [1], 1) * 2

        def accumulating(x):
            y = x * 2
            total[1:] += y[1:]
            return y + total

        def noting(x):
            y = x * 2
            y.register_hook(lambda _: noted.append(1))
            return y + 1

        def with_a_parameter(x):
            y = x * 2
            made = nn.Parameter(y)
            return y, made

        def with_a_hooked_leaf(x):
            y = (x * 2).detach().requires_grad_()
            y.register_hook(torch.neg)
            return y

        def switching(x):
            y = x * 2
            torch.set_grad_enabled(False)
            return y

        def iterating(x):
            y = x * 2
            return y * next(numbers)

        def listing(x):
            y = x * 2
            return y * sum(x.tolist())

        for function, cause in [
            (under_no_grad, "`as_strided`"),
            (accumulating, "`total` is changed in place"),
            (noting, "a hook or a custom backward changes"),
            (with_a_parameter, "makes a parameter"),
            (with_a_hooked_leaf, "a leaf with a hook"),
            (switching, "leaves a mode changed"),
            (iterating, "is an iterator"),
            (listing, "a number is taken"),
        ]:
            with self.subTest(cause):
                self.assert_at(function.__code__.co_firstlineno + 2, cause, function, leaf())

    def test_name_the_call_if_all_the_code_is_pytorchs(self):
        for kind, options, cause in [
            (torch.optim.AdamW, {"fused": True}, "without `fused`"),
            (torch.optim.RAdam, {}, "does not branch on its step"),
        ]:
            weight = leaf()
            weight.grad = randn(3)
            with self.subTest(cause):
                self.assert_at(None, cause, kind([weight], **options).step)
        self.assert_at(None, "`as_strided`", torch.as_strided_copy, randn(5), [2], [1], 1)
        self.assert_at(None, "no plain tensor", torch.neg, randn(3).to_sparse())
