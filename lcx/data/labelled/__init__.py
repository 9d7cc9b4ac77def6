"""Texts with a label each: their sources, their splits, and labelling new ones."""
