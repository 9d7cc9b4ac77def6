"""Class-conditional diffusion on long-tailed images."""
