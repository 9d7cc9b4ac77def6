"""What a decoded token asks of a GPU, from a mixer's own cache and under each memory policy."""

from copy import deepcopy
from types import SimpleNamespace

import pytest
import torch

from lcx.attention.dense import Dense
from lcx.attention.window import Window
from lcx.core.mixer import Cache, Context
from lcx.kernels.backend import use_backend
from lcx.models.decoder import Decoder
from lcx.models.pretrained import toy
from lcx.models.pretrained.routed import Routed
from tests.gpu.simulated import counting, uncounted
from tests.gpu.simulated.counts import record
from tests.memory.subjects import FOLLOWING, FORMAT, LAYERS, LENGTH, TOKENS, decoder
from tests.memory.test_policies import POLICIES, make

pytest.importorskip("triton")
BY_DEPTH = ("toy_small", "toy")


@pytest.fixture
def _sdpa_is_one_launch(monkeypatch):
    """As on a real card. The simulation would run torch's attention as a dozen plain operators."""
    plain = torch.nn.functional.scaled_dot_product_attention

    def fused(*tensors, **options):
        record("launch", "sdpa")
        with uncounted():
            return plain(*tensors, **options)

    monkeypatch.setattr(torch.nn.functional, "scaled_dot_product_attention", fused)


def step_counts(feed, batch):
    """The counts of a token that follows a prompt and two other tokens."""
    *earlier, token = TOKENS[:43].cuda().expand(batch, -1).split([40, 1, 1, 1], 1)
    with torch.inference_mode():
        for piece in earlier:
            feed(piece)
        with counting() as counts:
            feed(token)
    return counts


def stock(depth):
    network = toy.network(BY_DEPTH[depth - 1]).cuda().eval()
    cache = pytest.importorskip("transformers").DynamicCache()
    return lambda tokens: network(tokens, cache=cache)


def pretrained(depth, mixer, **options):
    model = Routed(toy.network(BY_DEPTH[depth - 1]).cuda().eval())
    mixers = [mixer(dim=32, heads=4, causal=True, length=64, host=layer.host, **options) for layer in model.layers]
    ctx = Context(cache=Cache(64))
    return lambda tokens: model(tokens, ctx, 1, mixers)


def from_scratch(depth, mixer, **options):
    model = Decoder(
        spec=SimpleNamespace(vocabulary=256, length=64), mixer=lambda layer, **shape: mixer(**shape, **options),
        dim=32, heads=4, layers=depth, hidden=16, dropout=0, tie_embeddings=False,
    ).cuda().eval()  # fmt: skip
    ctx = Context(cache=Cache(64))
    return lambda tokens: model(tokens, ctx, 1)


@pytest.mark.usefixtures("_sdpa_is_one_launch")
@pytest.mark.parametrize("batch", [1, 3])
@pytest.mark.parametrize(
    "options", [{"mixer": Dense}, {"mixer": Window, "window": 9, "sinks": 2}], ids=["dense", "window"]
)
@pytest.mark.parametrize("model", [pretrained, from_scratch])
def test_a_decoded_token_takes_no_wait_and_no_more_launches_a_layer_than_in_transformers(model, options, batch):
    shallow, deep = (step_counts(model(depth, **options), batch) for depth in (1, 2))
    stock_shallow, stock_deep = (step_counts(stock(depth), batch) for depth in (1, 2))
    assert deep.launches - shallow.launches <= stock_deep.launches - stock_shallow.launches
    assert deep.kernels["triton attend_to_split"] == 2
    assert not deep.waits


@pytest.mark.usefixtures("t4")
@pytest.mark.parametrize("options", [{"mixer": Dense}, {"mixer": Window, "window": 9}], ids=["dense", "window"])
def test_a_decoded_token_takes_no_wait_without_triton_either(options):
    assert not step_counts(pretrained(2, **options), 1).waits


def compressed(name, model, device, **options):
    policy = make(name, **options)
    return policy.compress(policy.prefill(model, TOKENS[:LENGTH].to(device), room=FOLLOWING, prompt_format=FORMAT))


NEED_THE_HOST = {"lrqk", "quest", "retrieval", "attention_predictor"}
"""In each layer, the host must learn what a token wants of the keys that it holds."""
CASES = [(name, {}) for name in POLICIES if name != "attention_predictor"] + [
    ("attention_predictor", {"calibrate_every": None}),
    ("attention_predictor", {"prefetch": False}),
]


@pytest.mark.parametrize(("name", "options"), CASES)
def test_a_policy_waits_once_a_layer_and_token_if_it_offloads_and_otherwise_never(name, options):
    model = decoder(positions="alibi").float()
    memory = compressed(name, deepcopy(model).cuda(), "cuda", **options)
    following = TOKENS[LENGTH : LENGTH + 5]
    tokens = following.cuda().split(1)
    with counting() as counts:
        logits = [memory.feed(token) for token in tokens]
    assert counts.waits.total() == (len(tokens) * LAYERS if name in NEED_THE_HOST else 0), counts.waits
    with use_backend("reference"):
        on_cpu = compressed(name, model, "cpu", **options)
        torch.testing.assert_close(torch.cat(logits).cpu(), on_cpu.feed(following, 5), rtol=1e-3, atol=1e-3)
    assert memory.bytes_moved == on_cpu.bytes_moved


@pytest.mark.parametrize(
    ("name", "options"),
    [("kvzip", {"prefill_chunk": 50, "bits": 8}), ("h2o", {"prefill_chunk": 50}), ("attention_predictor", {})],
)
def test_a_batch_of_questions_gets_the_cpus_logits_and_bytes(name, options):
    def answer(model, device):
        tokens = TOKENS.to(device)
        memory = make(name, bytes=0.45, **options).read(model, tokens[:LENGTH], room=FOLLOWING, prompt_format=FORMAT)
        forks, questions = [memory.fork(), memory.fork()], tokens[LENGTH : LENGTH + 3].split(2)
        return torch.cat(memory.feed_batch(forks, questions, is_question=True)).cpu(), memory.held().device

    model = decoder().float()
    logits, size = answer(deepcopy(model).cuda(), "cuda")
    with use_backend("reference"):
        expected, expected_size = answer(model, "cpu")
    torch.testing.assert_close(logits, expected, rtol=1e-2, atol=1e-2)
    assert size == expected_size


def test_a_batch_reads_its_shared_context_once_and_never_waits():
    memory = compressed("kvzip", decoder().float().cuda(), "cuda")
    forks, tokens = [memory.fork() for _ in range(4)], TOKENS[LENGTH : LENGTH + 4].cuda().split(1)
    with counting() as counts:
        memory.feed_batch(forks, tokens)
    assert counts.kernels["triton attend_to_split"] == 2 * LAYERS  # the context, and all rows' own tokens
    assert not counts.waits


def test_a_calibration_before_a_prefetch_takes_one_more_wait():
    memory = compressed("attention_predictor", decoder().float().cuda(), "cuda", calibrate_every=5)
    tokens = TOKENS[LENGTH : LENGTH + 5].cuda()
    with counting() as counts:
        memory.feed(tokens)
    assert counts.waits.total() == (5 + 1) * LAYERS, counts.waits


def test_lrqk_draws_and_kvzip_sorts_on_the_device():
    model = decoder().float().cuda()
    with counting() as lrqk:
        compressed("lrqk", model, "cuda")
    with counting() as kvzip:
        compressed("kvzip", model, "cuda")
    assert lrqk.kernels["normal_"] == LAYERS, lrqk.kernels
    assert kvzip.kernels["sort"] == 1, kvzip.kernels
