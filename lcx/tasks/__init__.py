"""Tasks: each is a Lightning module with its data, metrics, figures and predictions."""
