"""A reasoner with no weights."""

from torch import nn


class RandomSearch(nn.Module):
    """Stands for a random depth-first search, which the task runs on the graph itself in the place of writing tokens.

    Mirtaheri et al. (arXiv 2505.21825) find that a model trained on short chains does about as well.
    """
