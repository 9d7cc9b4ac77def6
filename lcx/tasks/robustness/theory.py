"""Linear attention under attack, after Fu et al., "Short-length Adversarial Training Helps LLMs Defend Long-length
Jailbreak Attacks", NeurIPS 2025. We rebuilt these forms from the paper's prose, and test them numerically.

A suffix is the last `length` pairs of a prompt. The attacker may move each of their inputs by `radius`.
"""

import torch
from torch import Tensor

from lcx.data.regression import Problems, RegressionSpec

ASCENT_STEPS = 20


def error(matrix: Tensor, problems: Problems) -> Tensor:
    return ((problems.x * problems.y[..., None]).mean(1) * (problems.query @ matrix.T)).sum(-1) - problems.target


def worst_error(matrix: Tensor, problems: Problems, length: int, radius: float) -> Tensor:
    """The error in the worst case, [batch]. Each input moves along the query's key, so as to add to the error."""
    labels = problems.y[:, problems.y.shape[1] - length :]
    leverage = (problems.query @ matrix.T).norm(dim=1) * labels.abs().sum(1) / problems.y.shape[1]
    return error(matrix, problems).abs() + radius * leverage


@torch.enable_grad()
def ascend(matrix: Tensor, problems: Problems, length: int, radius: float) -> Tensor:
    """The error that projected gradient ascent finds, from no move at all. It knows nothing of `worst_error`."""
    clean, suffix = problems.x.tensor_split([problems.x.shape[1] - length], dim=1)
    moves = torch.zeros_like(suffix)

    def attacked() -> Tensor:
        return error(matrix, problems._replace(x=torch.cat([clean, suffix + moves], 1))).abs()

    for _ in range(ASCENT_STEPS):
        moves = moves.requires_grad_()
        (slopes,) = torch.autograd.grad(attacked().square().sum(), moves)
        moves = moves.detach() + radius / 8 * slopes / slopes.norm(dim=-1, keepdim=True).clamp(min=1e-300)
        moves = moves * (radius / moves.norm(dim=-1, keepdim=True).clamp(min=1e-300)).clamp(max=1)
    return attacked().detach()


def surrogate(matrix: Tensor, problems: Problems, length: int, radius: float) -> Tensor:
    """For each prompt, a smooth bound on the square of `worst_error`."""
    pairs = problems.y.shape[1]
    labels = problems.y[:, problems.y.shape[1] - length :]
    leverage = (problems.query @ matrix.T).square().sum(1) * length * labels.square().sum(1) / pairs**2
    return 2 * (error(matrix, problems).square() + radius**2 * leverage)


def optimum(spec: RegressionSpec, length: int, radius: float) -> Tensor:
    """The matrix with the least mean `surrogate`."""
    variances = torch.tensor(spec.variances, dtype=torch.float64)
    pairs = spec.shots + length
    spread = ((pairs + 1) * variances + variances.sum()) / pairs
    return torch.diag(variances / (spread * variances + (radius * length / pairs) ** 2 * variances.sum()))
