"""Models that read pairs of inputs and labels in their prompt, and then predict a query's label."""
