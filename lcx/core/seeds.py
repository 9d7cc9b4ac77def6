"""Seeds and hashes that follow from plain values: from where a run is, and not from how it got there."""

import hashlib


def derive_seed(seed: int, *keys: int | str) -> int:
    """A 63-bit seed for one use of randomness, such as ("step", 120) or ("item", 7)."""
    return int.from_bytes(hashlib.blake2b(repr((seed, *keys)).encode(), digest_size=8).digest()) >> 1


def digest(value: object) -> str:
    """A hash of plain values."""
    return hashlib.sha256(repr(value).encode()).hexdigest()
