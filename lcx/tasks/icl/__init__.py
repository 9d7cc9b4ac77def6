"""Classifying text from labelled examples: in a prompt whose order is searched for, or with a cheap classifier."""
