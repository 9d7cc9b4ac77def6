"""Long-term forecasting."""
