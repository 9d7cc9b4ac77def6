"""How attention's output and the memory's are joined."""

from torch import Tensor, nn


class MutualGate(nn.Module):
    """Joins attention's output, `near`, and the memory's, `far`. Each is normalised, and gates the other.

    The paper does not spell out the gate. With near * sigmoid(far) alone, recall is learned slowly.
    """

    def __init__(self, dim: int) -> None:
        super().__init__()
        self.near_norm = nn.RMSNorm(dim, eps=1e-6)
        self.far_norm = nn.RMSNorm(dim, eps=1e-6)
        self.out = nn.Linear(dim, dim, bias=False)

    def forward(self, near: Tensor, far: Tensor) -> Tensor:
        dtype = self.out.weight.dtype
        near = self.near_norm(near.to(dtype))
        far = self.far_norm(far.to(dtype))
        return self.out(near * far.sigmoid() + far * near.sigmoid())
