"""One run: build, fit, score and predict."""
