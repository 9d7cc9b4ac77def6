"""The contracts that components are written against, and the errors."""
