"""What the cache of keys and values keeps and reads at inference, with one method a file. See docs/guides/memory.md."""

from lcx.memory.attach import attached
from lcx.memory.attention_predictor import AttentionPredictor
from lcx.memory.eviction import H2O, Streaming
from lcx.memory.kvzip import KVzip
from lcx.memory.lrqk import LRQK
from lcx.memory.oracle import Oracle
from lcx.memory.prefill import LayerPrefill
from lcx.memory.quantised import Quantised
from lcx.memory.quest import Quest
from lcx.memory.retrieval import Retrieval
from lcx.memory.scoring import ScoringPolicy
from lcx.memory.simple_scores import ExpectedAttention, KeyNorm, Random
from lcx.memory.snapkv import SnapKV

__all__ = [
    "H2O",
    "LRQK",
    "AttentionPredictor",
    "ExpectedAttention",
    "KVzip",
    "KeyNorm",
    "LayerPrefill",
    "Oracle",
    "Quantised",
    "Quest",
    "Random",
    "Retrieval",
    "ScoringPolicy",
    "SnapKV",
    "Streaming",
    "attached",
]
