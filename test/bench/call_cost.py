"""The processor's time for one call of a small function, with no CUDA graph. It needs a GPU."""

import statistics
import time

import fusescope
import torch
from fusescope.backend import compile_model


def rms_norm(x, weight):
    wide = x.float()
    return weight * (wide * torch.rsqrt(wide.pow(2).mean(-1, keepdim=True) + 1e-6)).to(x.dtype)


def microseconds(function, arguments):
    torch.cuda.synchronize()
    start = time.perf_counter()
    for _ in range(1000):
        function(*arguments)
    torch.cuda.synchronize()
    return (time.perf_counter() - start) * 1000


def main():
    arguments = [torch.randn(shape, dtype=torch.bfloat16, device="cuda") for shape in ((8, 1024), (1024,))]
    contestants = {
        "eager": rms_norm,
        "torch.compile": torch.compile(lambda x, weight: rms_norm(x, weight)),
        "backend": torch.compile(lambda x, weight: rms_norm(x, weight), backend=compile_model),
        "captured": fusescope.capture(rms_norm, *arguments).compile(),
    }
    for function in contestants.values():
        torch.testing.assert_close(function(*arguments), rms_norm(*arguments))
    turns = [[microseconds(one, arguments) for one in contestants.values()] for _ in range(7)]
    for name, times in zip(contestants, zip(*turns, strict=True), strict=True):
        print(f"{name:14} {statistics.median(times):6.1f} us")


if __name__ == "__main__":
    main()
