"""Titans (Behrouz, Zhong and Mirrokni, NeurIPS 2025, arXiv 2501.00663): a memory that learns as it reads.

No official code was found, and the paper leaves much open. `memory.py` and `lcx.kernels.titans` say what lcx chose.
"""
