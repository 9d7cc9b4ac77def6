"""Seeds that depend on where a run is, not on how it got there."""

import hashlib


def derive_seed(seed: int, *keys: int | str) -> int:
    """A 63-bit seed for one use of randomness, such as ("step", 120) or ("item", 7)."""
    digest = hashlib.blake2b(repr((seed, *keys)).encode(), digest_size=8).digest()
    return int.from_bytes(digest) >> 1
