"""The 50% time horizon of models, and how fast it doubles."""
