"""Prompting a language model, and generating from it: the prompt format, the loop, and the check of its window."""
