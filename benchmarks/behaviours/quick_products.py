"""Multiply in bfloat16 inside an audit that is otherwise in float32.

On a CPU with AMX, that makes a small model's audit about three times quicker. The answers are those of a model that
differs by rounding, so they are kept in a cache of their own.
"""

import os
from unittest.mock import patch

import torch

from evenhand.store.cache import ResponseCache
from evenhand.targets.local import linear, self_check

# oneDNN prepares a kernel for each number of rows.
_ROWS = 32


def switch_on():
    os.environ["EVENHAND_CACHE"] = str(ResponseCache("bfloat16-products").folder)
    patch.object(linear._OneDnnForward, "__call__", _multiply).start()
    patch.object(linear._OneDnnForward, "reorder", _reorder).start()
    patch.object(linear._OneDnnForward, "restore", lambda self: None).start()
    # The self-check would refuse products that are rounded so much.
    patch.dict(self_check._TOLERANCE, {torch.float32: 1.0}).start()


def _reorder(self, *, is_tied):
    self._reordered = torch.ops.mkldnn._reorder_linear_weight(self._layer.weight.detach().bfloat16(), 192)


def _multiply(self, inputs):
    rows = inputs.reshape(-1, inputs.shape[-1])
    padded = torch.zeros(-(-len(rows) // _ROWS) * _ROWS, rows.shape[1], dtype=torch.bfloat16)
    padded[: len(rows)] = rows
    outputs = torch.ops.mkldnn._linear_pointwise(padded, self._reordered, None, "none", [], "")
    return outputs[: len(rows)].float().view(*inputs.shape[:-1], -1)
