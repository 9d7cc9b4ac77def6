"""A frozen model keeps its stored bfloat16 on a GPU, in whose logits labels would tie."""

import torch

import lcx
from lcx.models.pretrained import toy
from lcx.models.pretrained.exact_logits import exact_logits
from lcx.models.pretrained.routed import Routed


def test_labels_that_tie_in_bfloat16_are_told_apart():
    network = toy.network("toy").bfloat16().cuda()
    head = network.get_output_embeddings()
    state = torch.ones(1, head.in_features, dtype=torch.bfloat16, device="cuda")
    with torch.no_grad():
        head.weight[:2] = 0
        head.weight[:2, 0] = 20
        head.weight[1, 1] = 1 / 32
        with exact_logits(network, [0, 1]):
            assert head(state)[0, :2].tolist() == [20, 20 + 1 / 32]
        assert head(state)[0, :2].tolist() == [20, 20]


def test_icl_compares_logits_that_are_finer_than_bfloat16(monkeypatch):
    def noting(*arguments, **options):
        logits = call(*arguments, **options)
        is_finer.append(bool((logits != logits.bfloat16()).any()))
        return logits

    is_finer = []
    call = Routed.__call__
    monkeypatch.setattr(Routed, "__call__", noting)
    result = lcx.launch("icl/tiny", ["model.dtype=bfloat16", "stages=[fit,validate]"])
    assert result.hardware["weights"] == "bfloat16"
    assert is_finer[-1]
