"""Emulating a partial differential equation, judged by free rollouts."""
