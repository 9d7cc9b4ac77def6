"""Adversarial training with short suffixes, tested against long ones: on regression prompts, and on labelled texts."""

from lcx.tasks.robustness.regression import RegressionRobustness
from lcx.tasks.robustness.text import TextRobustness

TASKS = {"regression_prompts": RegressionRobustness, "labelled_texts": TextRobustness}
"""The task's classes, by the data that the model needs."""
