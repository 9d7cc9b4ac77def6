"""Full attention."""

from lcx.attention.base import SoftmaxMixer


class Dense(SoftmaxMixer):
    """Every token sees every other, or every earlier one (Vaswani et al., 2017, arXiv 1706.03762)."""
