"""Reading text, and keeping it as tokens on disk."""
