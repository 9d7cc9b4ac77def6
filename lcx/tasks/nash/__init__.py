"""The game behind mutual learning, where it can be solved exactly."""
