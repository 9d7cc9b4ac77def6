"""How attention's output and the memory's are joined."""

from torch import Tensor, nn


class MutualGate(nn.Module):
    """Both are normalised, as in the paper, which does not spell out the gate. Here each gates the other.

    With attention * sigmoid(memory) alone, what is recalled can only dim what is near, and recall is learned slowly.
    """

    def __init__(self, dim: int) -> None:
        super().__init__()
        self.near_norm, self.far_norm = nn.RMSNorm(dim, eps=1e-6), nn.RMSNorm(dim, eps=1e-6)
        self.out = nn.Linear(dim, dim, bias=False)

    def forward(self, near: Tensor, far: Tensor) -> Tensor:
        dtype = self.out.weight.dtype
        near, far = self.near_norm(near.to(dtype)), self.far_norm(far.to(dtype))
        return self.out(near * far.sigmoid() + far * near.sigmoid())
