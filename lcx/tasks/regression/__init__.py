"""In-context linear regression, where what a layer should learn is known."""
