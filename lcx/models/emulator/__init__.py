"""Models that step a field forward in time."""
