"""A UNet in one to three dimensions, conditioned on an embedding, with the token mixer at its bottom."""
