"""Classifying text from demonstrations in the prompt, and choosing their order."""
