"""The unit of activation checkpointing."""

from collections.abc import Iterator
from contextlib import contextmanager, nullcontext
from typing import Any

import torch
from torch import nn
from torch.utils.checkpoint import checkpoint


class Block(nn.Module):
    """A repeated part of a backbone. With `recompute` set, the backward pass runs it again to save memory."""

    recompute = False

    def enable_activation_checkpointing(self) -> None:
        self.recompute = True

    def __call__(self, *args: Any) -> Any:
        return self._checkpointed(*args) if self.recompute and self.training else super().__call__(*args)

    @torch.compiler.disable  # a compiled checkpoint cannot take the `context_fn` that protects the statistics
    def _checkpointed(self, *args: Any) -> Any:
        return checkpoint(
            super().__call__, *args, use_reentrant=False, context_fn=lambda: (nullcontext(), self._rerun())
        )

    @contextmanager
    def _rerun(self) -> Iterator[None]:
        """Keep the second pass from counting twice in batch norms' running statistics."""
        before = [buffer.clone() for buffer in self.buffers()]
        try:
            yield
        finally:
            for buffer, value in zip(self.buffers(), before, strict=True):
                buffer.data.copy_(value)
