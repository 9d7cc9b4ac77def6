"""Argument handling and printing. Each command imports what it needs, so that the light ones stay fast."""
