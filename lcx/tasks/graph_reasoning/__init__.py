"""One long chain of thought against many short ones, on graph connectivity (Mirtaheri et al., arXiv 2505.21825)."""
