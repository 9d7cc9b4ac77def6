"""Token mixers, one a file. `lcx.core.mixer` has their contract."""
