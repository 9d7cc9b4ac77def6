"""Readers and downloads that tasks share."""
