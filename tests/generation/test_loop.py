"""The generation loop, sampling and the check of the window."""

from types import SimpleNamespace

import pytest
import torch

from lcx import UserError
from lcx.generation.loop import generate, sample
from lcx.generation.model import require_fits


def test_a_reply_stops_at_its_end_or_at_the_limit_and_is_then_not_asked_for():
    asked = []

    def count_up(unfinished):
        asked.append(list(unfinished))
        return torch.tensor([number + len(reply) for number, reply in unfinished.items()])

    replies = generate(count_up, [7, 2, 6], 3, lambda _, reply: reply[-1] == 7)
    assert replies == {7: [7], 2: [2, 3, 4], 6: [6, 7]}
    assert asked == [[7, 2, 6], [2, 6], [2]]


@pytest.mark.parametrize(("temperature", "share"), [(0, 1), (1e-40, 1), (0.5, 0.9), (1, 0.75)])
def test_tokens_are_drawn_with_the_tempered_probabilities(temperature, share):
    logits = torch.tensor([1.0, 3.0]).log().expand(20_000, -1)
    assert sample(logits, temperature, torch.Generator().manual_seed(0)).double().mean() == pytest.approx(
        share, abs=0.01
    )


def test_only_what_passes_a_models_window_is_refused():
    model = SimpleNamespace(name="small", tokenizer=None, window=2048, longest=2048)
    require_fits(model, 2048, "A prompt", "Cut it.")
    require_fits(torch.nn.Identity(), 10**9, "A prompt", "Cut it.")
    with pytest.raises(UserError, match=r"^A prompt takes 2,049 tokens, and small has a window of 2,048\. Cut it\.$"):
        require_fits(model, 2049, "A prompt", "Cut it.")
