"""Logits that are fine enough to compare, from a model in half precision."""

from collections.abc import Iterable, Iterator
from contextlib import contextmanager
from typing import Any

import torch
from torch import Tensor, nn
from torch.nn import functional as F

from lcx.core.transfer import upload
from lcx.kernels.inputs import without_autocast


@contextmanager
def exact_logits(network: Any, tokens: Iterable[int]) -> Iterator[None]:
    """In the block, a model of transformers computes the logits of these tokens in float32, from its last state.

    Between 16 and 32, bfloat16 has steps of 1/8, so labels whose chances differ by a tenth would often tie.
    """
    wanted = torch.tensor(sorted(set(tokens)))

    def refine(head: nn.Module, inputs: tuple[Tensor, ...], logits: Tensor) -> Tensor:
        if logits.dtype.itemsize >= 4 or type(head) is not nn.Linear or head.weight.is_meta:  # as when it is offloaded
            return logits
        rows = upload(wanted, head.weight.device)
        bias = None if head.bias is None else head.bias[rows].float()
        with without_autocast(head.weight):
            exact = F.linear(inputs[0].to(rows.device).float(), head.weight[rows].float(), bias)
        return logits.float().index_copy_(-1, rows.to(logits.device), exact.to(logits.device))

    with network.get_output_embeddings().register_forward_hook(refine):
        yield
