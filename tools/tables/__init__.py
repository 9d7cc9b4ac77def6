"""The tables of docs/results.md. Each function takes `Runs`, and returns one table."""
