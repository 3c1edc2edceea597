"""The machine's float32 matrix-multiply peak: the best rate of torch's two CPU libraries, at several sizes."""

import json

import torch
from timing import timed

_REPEATS = 8


def rates():
    for size in (512, 1024, 2048):
        left, right = torch.randn(2, size, size)
        products = [(torch.mm, left, right)]
        if torch.backends.mkldnn.is_available():
            weight = torch.ops.mkldnn._reorder_linear_weight(right, size)
            products.append((torch.ops.mkldnn._linear_pointwise, left, weight, None, "none", [], ""))
        yield from (2 * size**3 / timed(*product)[0] for product in products for _ in range(_REPEATS))


if __name__ == "__main__":
    print(json.dumps({"operations_a_second": max(rates())}))
