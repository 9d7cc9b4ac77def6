"""Pretrained models through lcx's attention, against stock transformers."""

import json
from pathlib import Path

import pandas as pd
import pytest
import torch
from transformers import AttentionInterface, AutoConfig, AutoTokenizer
from transformers.models.llama.modeling_llama import LlamaModel, LlamaRMSNorm

from lcx.core.errors import UserError
from lcx.core.mixer import Cache, Context
from lcx.generation.prompt_format import PromptFormat
from lcx.kernels.attention import attention
from lcx.memory import KVzip, Streaming, attached, prefill
from lcx.memory.memory import MixerMemory
from lcx.memory.policy import FULL
from lcx.parallel.startrail import StarTrail
from lcx.parallel.ulysses import Ulysses
from lcx.tasks.icl.label_tree import ROOT, LabelTree
from lcx.tasks.icl.prefix_cache import PackedQueries, PrefixCache
from lcx.tasks.routing.packed_cache import PackedCache
from tests.helpers import job_of
from tests.models.pretrained.conftest import auto_class
from tests.parallel.ranks import on_threads

PROMISED = ["llama", "qwen2", "qwen3", "mistral", "gemma3_text", "gemma4_text", "mistral3", "gpt2", "gemma2", "gpt_oss"]
HYBRIDS = ["qwen3_5_text", "qwen3_5", "granitemoehybrid", "lfm2"]
TOKENS = torch.randint(258, (3, 21), generator=torch.Generator().manual_seed(0))


def ours(folder, *overrides):
    return job_of("+experiment=lm/tiny", "model=pretrained", f"model.name={folder}", *overrides).task.model.eval()


def stock(folder):
    loader = auto_class(AutoConfig.from_pretrained(folder))
    return loader.from_pretrained(folder, attn_implementation="eager", dtype=torch.float32).eval()


def assert_close(found, expected):
    torch.testing.assert_close(found, expected, rtol=1e-4, atol=1e-4)


@pytest.mark.parametrize("architecture", [*PROMISED, "gpt_neox", "cohere", "moshi", "mixtral"])
@torch.no_grad()
def test_logits_are_stock_whole_padded_and_in_pieces(saved, architecture):
    model, theirs, calls = ours(saved(architecture)), stock(saved(architecture)), []
    expected = theirs(TOKENS).logits

    def counted(*tensors, **rules):
        calls.append(None)
        return attention(*tensors, **rules)

    assert_close(model(TOKENS, Context(attend=counted)), expected)
    assert len(calls) == theirs.config.get_text_config().num_hidden_layers
    assert_close(model(TOKENS, Context(), torch.tensor([3, 7])), expected[:, [3, 7]])

    ctx = Context(cache=Cache(21))
    assert_close(torch.cat([model(piece, ctx) for piece in TOKENS.split([9, 1, 11], 1)], 1), expected)

    mask = torch.ones_like(TOKENS, dtype=torch.bool)
    mask[0, :6], mask[1, -4:] = False, False
    padded = theirs(TOKENS, attention_mask=mask.long(), position_ids=(mask.cumsum(1) - 1).clamp(min=0)).logits
    assert_close(model(TOKENS, Context(mask=mask))[mask], padded[mask])

    ctx = Context(cache=Cache(21))
    assert_close(
        torch.cat([model(piece, ctx, 2) for piece in TOKENS.split([9, 12], 1)], 1), expected[:, [7, 8, 19, 20]]
    )

    memory = FULL.compress(FULL.prefill(model, TOKENS[0, :9], room=12))
    assert_close(memory.feed(TOKENS[0, 9:], 2), expected[0, -2:])

    (pack := PackedCache(model, 2)).read({0: TOKENS[0, :9].tolist(), 1: TOKENS[1, :4].tolist()})
    assert_close(pack.read({0: TOKENS[0, 9:].tolist(), 1: TOKENS[1, 4:].tolist()}).logits, expected[:2, -1])


@pytest.mark.parametrize(("architecture", "rule"), [("gemma2", "softcap"), ("gpt_oss", "sink_logits")])
@torch.no_grad()
def test_caps_and_sinks_matter_and_reach_each_step_of_decoding(saved, architecture, rule):
    model, expected = ours(saved(architecture)), stock(saved(architecture))(TOKENS).logits
    without = Context(attend=lambda *tensors, **rules: attention(*tensors, **rules | {rule: None}))
    assert (model(TOKENS, without) - expected).abs().max() > 0.1
    ctx = Context(cache=Cache(21))
    assert_close(torch.cat([model(piece, ctx) for piece in TOKENS.split([16, *[1] * 5], 1)], 1), expected)


@pytest.mark.parametrize("strategy", [StarTrail(ranks=4, team_size=2), Ulysses(ranks=2)], ids=repr)
@pytest.mark.parametrize("architecture", ["gemma2", "gpt_oss"])
def test_caps_and_sinks_hold_on_a_split_sequence(saved, architecture, strategy):
    model = ours(saved(architecture))

    @torch.no_grad()
    def as_rank(split_sequence, _traffic):
        part = split_sequence(TOKENS.shape[1], causal=True)
        return part.join(model(part.take(TOKENS), part.context(Context())))

    assert_close(on_threads(strategy, as_rank)[0], stock(saved(architecture))(TOKENS).logits)


@torch.no_grad()
def test_packed_queries_count_a_learned_sink_once(saved):
    prefixes = PrefixCache(ours(saved("gpt_oss")), torch.device("cpu"), 21)
    prompt, tail, tree = TOKENS[0, :9].tolist(), TOKENS[0, 9:12].tolist(), LabelTree([[5, 6], [5, 7]])
    queries = PackedQueries(prefixes, prefixes.read([prompt]), [tail], tree)
    queries.read([(0, ROOT)])
    found = queries.read([(0, tree.nodes.index((5,)))])
    expected = stock(saved("gpt_oss"))(torch.tensor([[*prompt, *tail, 5]])).logits[0, -1].log_softmax(0)
    assert_close(torch.tensor(found[0]).float(), expected[tree.vocabulary])


@pytest.mark.parametrize("architecture", HYBRIDS)
@torch.no_grad()
def test_a_hybrid_gives_stock_logits_whole_padded_and_from_forks_of_its_state(saved, architecture):
    model, theirs = ours(saved(architecture), "attention=seer", "attention.sparsity=0"), stock(saved(architecture))
    expected = theirs(TOKENS).logits
    assert len(model.mixers) == theirs.config.get_text_config().layer_types.count("full_attention")
    assert_close(model(TOKENS, Context()), expected)

    mask = torch.ones_like(TOKENS, dtype=torch.bool)
    mask[0, :6] = False
    assert_close(model(TOKENS, Context(mask=mask))[0, 6:], theirs(TOKENS[:1, 6:]).logits[0])

    model(TOKENS[:, :2], Context(cache=(cache := Cache(21))))  # which is shorter than the convolution
    for sizes in ([1, 1, 17], [9, 1, 9]):
        ctx = Context(cache=cache.fork())
        assert_close(torch.cat([model(piece, ctx) for piece in TOKENS[:, 2:].split(sizes, 1)], 1), expected[:, 2:])


def test_a_hybrid_is_refused_where_a_row_is_not_one_text_from_its_start(saved):
    model = ours(folder := saved("granitemoehybrid"))
    for ctx in (Context(positions=torch.arange(5, 26)[None]), Context(cache=Cache(21, keeps_all=True))):
        with pytest.raises(UserError, match="each row must be one text"):
            model(TOKENS, ctx)
    for strategy in (StarTrail(ranks=2), Ulysses(ranks=2)):
        with pytest.raises(UserError, match="ranks cannot share its tokens"):
            strategy.require_suits(model)
    with pytest.raises(UserError, match="task=icl packs"):
        job_of("+experiment=icl/tiny", f"model.name={folder}")
    with pytest.raises(UserError, match=r"model\.small=.* task=routing packs"):
        job_of("+experiment=routing/tiny", f"model.small={folder}")


@pytest.mark.parametrize(
    ("architecture", "checkpointing"),
    [("mistral", False), ("mistral", True), ("gemma2", False), ("gpt_oss", True), ("qwen3_5_text", True)],
)
def test_gradients_are_stock(saved, architecture, checkpointing):
    model = ours(saved(architecture), f"trainer.activation_checkpointing={checkpointing}").train()
    model(TOKENS, Context()).square().mean().backward()
    (theirs := stock(saved(architecture)))(TOKENS).logits.square().mean().backward()
    assert model.base.network.is_gradient_checkpointing == checkpointing
    assert_close(*([weight.grad for weight in each.parameters()] for each in (model, theirs)))


@pytest.mark.parametrize("architecture", [*PROMISED, "gpt_neox"])
@torch.no_grad()
def test_a_mixer_that_needs_it_gets_queries_and_keys_from_before_their_rotation(saved, architecture):
    model, theirs = ours(saved(architecture), "attention=seer", "attention.sparsity=0"), stock(saved(architecture))
    seen = []
    model.mixers[0].gate.register_forward_pre_hook(lambda _, inputs: seen.append(inputs[:2]))
    assert_close(model(TOKENS, Context()), theirs(TOKENS).logits)
    if architecture != "gpt2":  # in the first layer, a token's query and key then depend on the token alone
        model(TOKENS.flip(1), Context())
        assert_close([each.flip(2) for each in seen[1]], list(seen[0]))


@torch.no_grad()
def test_scale_invariant_attention_takes_the_place_of_the_rotation(saved):
    def by_the_formula(module, q, k, v, mask, **_):
        distance = (torch.arange(21)[:, None] - torch.arange(21)).double()
        f = (1 + distance.clamp(min=0) / 10).log()
        logits = (1 + 2 * f).sqrt() * (q @ k.repeat_interleave(2, 1).mT / 4) - 2 * f
        weights = logits.masked_fill(distance < 0, -torch.inf).softmax(-1).float()
        return (weights @ v.repeat_interleave(2, 1)).transpose(1, 2), None

    AttentionInterface.register("formula", by_the_formula)
    (theirs := stock(saved("qwen3"))).set_attn_implementation("formula")
    chosen = ["attention=scale_invariant", "attention.qk_norm=false"]
    unrotated = theirs(TOKENS, position_ids=0 * TOKENS).logits
    assert_close(ours(saved("qwen3"), *chosen, "attention.positions=none")(TOKENS, Context()), unrotated)
    assert_close(ours(saved("qwen3"), *chosen, "attention.positions=auto")(TOKENS, Context()), theirs(TOKENS).logits)


@torch.no_grad()
def test_a_window_of_ours_joins_the_models_own(saved):
    for window, reach in ((3, 3), (9, 5)):
        (theirs := stock(saved("mistral"))).config.sliding_window = reach
        model = ours(saved("mistral"), "attention=window", f"attention.window={window}")
        assert_close(model(TOKENS, Context()), theirs(TOKENS).logits)


@pytest.mark.parametrize(
    ("architecture", "overrides", "message"),
    [
        ("bloom", [], "AttentionInterface"),
        ("roberta", [], "counts positions"),
        ("bart", [], "when it reads in pieces"),
        ("llama4_text", [], "scales its queries"),
        ("llama", ["model.dtype=float16"], "cannot be trained"),
        ("mamba", [], "architecture of model.name"),
        ("cohere", ["attention=seer"], "before their rotation"),
        ("llama", ["attention=mamba"], "It runs with attention=dense"),
        ("llama", ["attention=seer", "model.frozen=true"], "frozen.*its gate has to be trained"),
        ("llama", ["data=recall"], "tokenizer of its own"),
        ("llama", ["data.tokenizer=bytes"], "Leave out data.tokenizer"),
        ("llama", ["stages=[validate,test]"], "model.frozen=true"),
        ("gpt2", ["task.eval_lengths=[200]"], "has a window of 128"),
    ],
    ids=lambda value: value if isinstance(value, str) else "",
)
def test_what_cannot_run_is_refused(saved, architecture, overrides, message):
    with pytest.raises(UserError, match=message):
        ours(saved(architecture), *overrides)


def counts_on_from_the_first_position(forward):
    def changed(self, position_ids=None, **given):
        if position_ids is not None:
            position_ids = position_ids[:, :1] + torch.arange(position_ids.shape[1])
        return forward(self, position_ids=position_ids, **given)

    return changed


def is_otherwise_for_one_token(forward):
    return lambda self, x: forward(self, x) * (2 if x.shape[1] == 1 else 1)


def mixes_the_batch(forward):
    return lambda self, x: forward(self, x) + x.mean(0)


@pytest.mark.parametrize(
    ("part", "fault", "message"),
    [
        (LlamaModel, counts_on_from_the_first_position, "packed into one row"),
        (LlamaRMSNorm, is_otherwise_for_one_token, "decodes"),
        (LlamaRMSNorm, mixes_the_batch, "padded batch"),
    ],
)
def test_a_model_that_is_wrong_on_one_path_alone_is_refused(saved, monkeypatch, part, fault, message):
    folder = saved("llama")
    monkeypatch.setattr(part, "forward", fault(part.forward))
    with pytest.raises(UserError, match=message):
        ours(folder)


LONG = torch.randint(256, (400,), generator=torch.Generator().manual_seed(0))


@pytest.mark.parametrize("architecture", ["phi3", "olmo"], ids=["longrope", "dynamic"])
@torch.no_grad()
def test_a_rotation_that_changes_with_length_gives_the_logits_of_one_stock_pass(saved, monkeypatch, architecture):
    """Both change after 256 tokens. The lengths fall, since `dynamic` remembers the longest that it has seen."""
    monkeypatch.setattr(prefill, "CHUNK", 100)
    monkeypatch.setattr("lcx.memory.memory.CHUNK", 100)
    model = ours(saved(architecture))
    for length in (400, 300, 256):
        tokens = LONG[:length]
        expected = stock(saved(architecture))(tokens[None]).logits[0, -10:]
        assert_close(model(tokens[None], Context(), 10)[0], expected)
        assert_close(FULL.compress(FULL.prefill(model, tokens[:-10], room=10)).feed(tokens[-10:], 10), expected)
        assert_close(MixerMemory.after(model, tokens[:-10], 10).feed(tokens[-10:], 10), expected)


@pytest.mark.parametrize(("length", "passes"), [(100, 2), (400, 1)])
def test_kvzip_repeats_a_context_within_the_positions_of_its_rotation(saved, monkeypatch, length, passes):
    model, chunks = ours(saved("phi3")), []
    read = FULL.prefill(model, LONG[:length], room=1, prompt_format=PromptFormat.of(model.tokenizer, chat=False))

    def score_chunk(prefill, instruction, chunk):
        chunks.append(chunk)
        return [torch.ones(2, chunk.stop - chunk.start)] * 2

    monkeypatch.setattr("lcx.memory.kvzip.score_chunk", score_chunk)
    KVzip().analyse(read)
    assert len(chunks) == passes


@torch.no_grad()
def test_an_attached_model_reads_its_context_again_once_the_rotation_changes(saved):
    theirs = stock(saved("phi3"))
    expected = theirs(LONG[None, :300]).logits[0, -1]
    with attached(theirs, Streaming(tokens=400)) as memory:
        memory.read(LONG[:100])
        assert_close(theirs(LONG[None, :300]).logits[0, -1], expected)


def test_longqa_reads_past_the_length_at_which_the_rotation_changes(cli, saved):
    Path("own.jsonl").write_text(
        "".join(json.dumps({"context": f"{n} " * 200, "question": "Which?", "answer": "a"}) + "\n" for n in range(4))
    )
    options = [f"model.name={saved('phi3')}", "data=questions", "data.path=own.jsonl"]
    outcome = cli("+experiment=longqa/tiny", *options, "memory=full", "output_dir=run")
    assert outcome.status == 0, outcome.err
    answers = pd.read_csv("run/tables/answers.csv")
    assert (answers.length.min(), answers.truncated.any()) == (400, False)


def test_a_prompt_may_not_cross_the_length_at_which_the_rotation_changes(saved):
    with pytest.raises(UserError, match="a window of 256"):
        job_of("+experiment=icl/tiny", f"model.name={saved('phi3')}")


@pytest.mark.slow
@pytest.mark.hub
@torch.no_grad()
def test_the_real_smollm2_gives_stock_logits():
    name = "HuggingFaceTB/SmolLM2-135M"
    tokens = AutoTokenizer.from_pretrained(name)("The capital of France is Paris. " * 30, return_tensors="pt").input_ids
    expected = stock(name)(tokens).logits
    for overrides in ([], ["attention=seer", "attention.sparsity=0"]):
        torch.testing.assert_close(ours(name, *overrides)(tokens, Context()), expected, rtol=0, atol=2e-3)
