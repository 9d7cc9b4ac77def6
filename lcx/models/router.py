"""The network that tells when a small model's token would lead astray."""

import torch
from torch import Tensor, nn

from lcx.models.dropout import Dropout

TOP_LOGITS = 100


class Router(nn.Module):
    """The router of R2R (Fu et al., arXiv 2505.21600), as in the authors' code."""

    trains_alone = True

    def __init__(self, hidden: int, embedded: int, width: int, blocks: int, dropout: float) -> None:
        """`hidden` and `embedded` are the sizes of the small model's last state and of its tokens' embeddings."""
        super().__init__()
        self.logits = nn.Linear(TOP_LOGITS, hidden)
        self.join = nn.Sequential(nn.Linear(2 * hidden + embedded, width), nn.Linear(width, width))
        self.blocks = nn.ModuleList(
            nn.Sequential(
                nn.LayerNorm(width),
                nn.Linear(width, 4 * width),
                nn.GELU(),
                Dropout(dropout),
                nn.Linear(4 * width, width),
                Dropout(dropout),
            )
            for _ in range(blocks)
        )
        self.head = nn.Sequential(nn.LayerNorm(width), nn.Linear(width, 1))

    def forward(self, hidden: Tensor, embedding: Tensor, top_logits: Tensor) -> Tensor:
        """The logit of each proposed token's being divergent, [tokens], from three features of [tokens, size]."""
        z = self.join(torch.cat([hidden, embedding, self.logits(top_logits)], -1))
        for block in self.blocks:
            z = z + block(z)
        return self.head(z)[:, 0]
