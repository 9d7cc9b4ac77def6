"""R2R: a small model writes, and a large one supplies the tokens that matter (Fu et al., arXiv 2505.21600)."""
