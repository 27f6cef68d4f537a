"""Compares the errors of attention against f64 with the library's, on data that is hard for a running maximum."""

import os
import sys
from pathlib import Path

ROOT = Path(__file__).resolve().parents[2]
sys.path.insert(0, str(ROOT / "python"))
os.environ.setdefault("FUSESCOPE_PROGRAM", str(ROOT / "build/bin/fusescope"))

import fusescope
import torch
import torch.nn.functional as F

BATCH, DEPTH = 4, 128
SHAPES = {"prefill": (8, 1000, 2000), "split decoding": (2, 4, 20000)}  # Heads, queries and keys.
MOST_RATIO = 2


def seen(k, starts, stops):
    place = torch.arange(k.shape[-2], device=k.device)
    return (place >= starts[:, None, None, None]) & (place < stops[:, None, None, None])


def attention(q, k, v, starts, stops):
    wide = torch.promote_types(q.dtype, torch.float32)
    scores = (q @ k.transpose(-1, -2)).to(wide) * DEPTH**-0.5
    return scores.masked_fill(~seen(k, starts, stops), -torch.inf).softmax(-1).to(v.dtype) @ v


def library(q, k, v, starts, stops):
    return F.scaled_dot_product_attention(q, k, v, seen(k, starts, stops))


def cases(heads, queries, keys):
    q, k, v = (torch.randn(BATCH, heads, rows, DEPTH) for rows in (queries, keys, keys))
    whole = torch.zeros(BATCH, dtype=torch.int64), torch.full((BATCH,), keys)
    place = torch.arange(keys)[:, None]
    uneven = torch.tensor([1, keys // 7, keys // 2 + 3, keys - 1])
    yield "normal", q, k, v, *whole
    yield "wide logits", q * 4, k, v, *whole
    yield "rising logits", q + 1, k + place * (8 / keys), v, *whole
    yield "a late spike", q + 1, k + (place == keys - 2), v, *whole
    yield "empty first tiles", q * 4, k, v, uneven, whole[1]
    yield "unequal lengths", q * 4, k, v, whole[0], uneven


def main():
    torch.manual_seed(0)
    print("| Shape | Data | Library | Replacement |\n|---|---|---:|---:|")
    all_near = True
    for shape, sizes in SHAPES.items():
        ours = None
        for name, *tensors in cases(*sizes):
            inputs = [(one.bfloat16() if one.is_floating_point() else one).cuda() for one in tensors]
            ours = ours or fusescope.capture(attention, *inputs).compile()
            exact = attention(*(one.double() for one in inputs[:3]), *inputs[3:])
            peer, own = (float((way(*inputs) - exact).norm() / exact.norm()) for way in (library, ours))
            print(f"| {shape} | {name} | {peer:.2e} | {own:.2e} |")
            all_near &= own <= MOST_RATIO * peer
    return 0 if all_near else 1


if __name__ == "__main__":
    sys.exit(main())
