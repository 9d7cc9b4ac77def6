"""Backbones for class-conditional diffusion."""
