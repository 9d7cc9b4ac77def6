"""Statistics that tasks share."""
