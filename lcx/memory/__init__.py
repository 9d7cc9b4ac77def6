"""What the cache of keys and values keeps and reads at inference, with one method a file. See docs/memory.md."""

from lcx.memory.attention_predictor import AttentionPredictor
from lcx.memory.eviction import H2O, Streaming
from lcx.memory.generate import attached
from lcx.memory.kvzip import KVzip
from lcx.memory.lrqk import LRQK
from lcx.memory.oracle import Oracle
from lcx.memory.quest import Quest
from lcx.memory.retrieval import Retrieval
from lcx.memory.snapkv import SnapKV

__all__ = [
    "H2O",
    "LRQK",
    "AttentionPredictor",
    "KVzip",
    "Oracle",
    "Quest",
    "Retrieval",
    "SnapKV",
    "Streaming",
    "attached",
]
