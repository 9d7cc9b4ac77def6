"""A small decoder in float64 with grouped heads, and plain references for what a policy should give on it."""

from functools import partial
from types import SimpleNamespace

import torch

from lcx.attention.dense import Dense
from lcx.core.mixer import Context
from lcx.data.text.tokenizer import Bytes
from lcx.generation.prompt_format import PromptFormat
from lcx.kernels.attention import attention
from lcx.kernels.decode import decode
from lcx.kernels.decode.shared import decode_shared
from lcx.memory.layer import attend_in_batch
from lcx.models.decoder import Decoder

LAYERS, HEADS, KEY_HEADS, SIZE = 3, 4, 2, 8
LENGTH, FOLLOWING, PROTECTED = 90, 13, 5
TOKENS = torch.randint(1, 256, (LENGTH + FOLLOWING,), generator=torch.Generator().manual_seed(0))
FORMAT = PromptFormat.plain(Bytes())


def decoder(mixer=Dense, **options):
    torch.manual_seed(0)
    model = Decoder(
        spec=SimpleNamespace(vocabulary=256, length=64),
        mixer=lambda layer, **shape: mixer(**shape, kv_heads=KEY_HEADS, **options),
        dim=HEADS * SIZE, heads=HEADS, layers=LAYERS, hidden=16, dropout=0, tie_embeddings=False,
    )  # fmt: skip
    for each in model.mixers:
        each.qkv.weight.data *= 3  # so that attention is far from even
    return model.double().eval().requires_grad_(False)


def read(policy, model, room=FOLLOWING):
    return policy.prefill(model, TOKENS[:LENGTH], room=room, protected=PROTECTED, prompt_format=FORMAT)


def dense_pass(model, tokens=TOKENS, visible=None):
    """The logits, with each layer's q, k and attention map. `visible` is [layers, heads, queries, keys]."""
    layers = []

    def attend(q, k, v, **rules):
        mask = None if visible is None else visible[len(layers)][None]
        plain = partial(attention, block_mask=mask, block_size=1, backend="reference", **rules)
        one_hot = torch.eye(len(tokens), dtype=q.dtype).split(SIZE, 1)
        columns = [torch.nn.functional.pad(each, (0, SIZE - each.shape[1])).expand_as(v) for each in one_hot]
        weights = torch.cat([plain(q, k, each)[0] for each in columns], -1)[0, ..., : len(tokens)]
        layers.append(SimpleNamespace(q=q[0], k=k[0], weights=weights))
        return plain(q, k, v)

    return model(tokens[None], Context(attend=attend))[0], layers


def follow(memory, monkeypatch):
    """The logits of the following tokens, fed one by one, and the positions that each head gave the decoding kernel."""
    visible = torch.ones(LAYERS, HEADS, len(TOKENS), len(TOKENS), dtype=torch.bool)
    visible[:, :, LENGTH:] = False
    now = SimpleNamespace()

    def mark(runs, k_positions):
        for head in range(HEADS):
            own = runs[head * len(runs) // HEADS]
            positions, row = k_positions[own[own >= 0]].long(), visible[now.layer, head, now.position]
            assert len({*positions.tolist()}) == len(positions), "no token may be read twice"
            assert not row[positions].any(), "nor in two parts"
            assert (positions <= now.position).all()
            row[positions] = True

    def runs_of(starts, lengths):
        return [first + torch.arange(n) for first, n in zip(starts, lengths, strict=True)]

    def watched(*tensors, **options):
        runs = options["slots"][0] if "slots" in options else runs_of(options["starts"][0], options["lengths"][0])
        mark(runs, options["k_positions"])
        return decode(*tensors, **options)

    def watched_shared(q, k, v, own, **options):
        mark(runs_of(options["starts"], options["lengths"]), options["k_positions"])
        mark([places := torch.arange(own[0].shape[2])], options["first"] + places)
        return decode_shared(q, k, v, own, **options)

    def announced(layers, q, k, v, firsts, **options):
        now.layer, now.position = memory.layers.index(layers[0]), firsts[0]
        return attend_in_batch(layers, q, k, v, firsts, **options)

    with monkeypatch.context() as patch:
        for module in ("store", "offload", "retrieval"):
            patch.setattr(f"lcx.memory.{module}.decode", watched)
        patch.setattr("lcx.memory.shared_store.decode_shared", watched_shared)
        patch.setattr("lcx.memory.memory.attend_in_batch", announced)
        return torch.cat([memory.feed(token) for token in TOKENS[LENGTH:].split(1)]), visible
