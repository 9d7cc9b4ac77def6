"""Questions on long videos, answered from the frames that the model picks (Arnab et al., arXiv 2507.02001)."""
