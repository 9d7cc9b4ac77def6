"""Backbones, as plain torch modules."""
