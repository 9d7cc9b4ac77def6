"""Search over runs. One process talks to Optuna and keeps the books, and workers, which may die, do the runs."""
