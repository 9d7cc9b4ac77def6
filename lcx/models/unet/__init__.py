"""A UNet in one or two dimensions, conditioned on an embedding, with the token mixer at its bottom."""
