"""Cached and packed passes against plain ones, and prompts' tokens against those of the joined text."""

import json

import numpy as np
import pandas as pd
import pytest
import torch
from tokenizers import Tokenizer, decoders, models, pre_tokenizers, processors, trainers
from transformers import AutoModelForCausalLM, AutoTokenizer, PreTrainedTokenizerFast

import lcx
from lcx.core.errors import RunError, UserError
from lcx.core.mixer import Context
from lcx.models.pretrained import toy
from lcx.tasks.icl.label_tree import LabelTree
from lcx.tasks.icl.prefix_cache import PackedQueries, PrefixCache
from lcx.tasks.icl.prompts import Prompter
from tests.helpers import job_of

TINY = "+experiment=icl/tiny"
PIECES = [list(range(5, 40)), list(range(60, 80))]
TAILS = [[1], [2, 3, 4, 5, 6, 7, 8], [9, 10], [2, 3]]
SEVERAL_TOKENS = [[20], [21, 22], [21, 23, 24], [21, 23, 25], [26, 27, 28, 29]]


def prefixes_of(*overrides):
    return PrefixCache(job_of(TINY, *overrides).task.model, torch.device("cpu"), 100)


@torch.no_grad()
def plainly(model, tokens, label):
    log_p = model(torch.tensor([tokens + label[:-1]]), Context(), len(label))[0].log_softmax(-1)
    return log_p[range(len(label)), label].sum().item()


@pytest.mark.parametrize(
    "mixer", ["attention=dense", "attention=scale_invariant", "attention=window attention.window=6 attention.sinks=2"]
)
def test_packed_scores_are_those_of_plain_passes_and_leave_the_cache_as_it_was(mixer):
    prefixes = prefixes_of(*mixer.split())
    prefix = prefixes.read(PIECES)
    before = [[part.clone() for part in state[:3]] for state in prefix.cache.states.values()]
    for labels in ([[20], [21], [22]], SEVERAL_TOKENS):
        tree = LabelTree(labels)
        expected = [[plainly(prefixes.model, PIECES[0] + PIECES[1] + tail, each) for each in labels] for tail in TAILS]
        at_once = PackedQueries(prefixes, prefix, TAILS, tree).read
        np.testing.assert_allclose(tree.log_probabilities(at_once, len(TAILS)), expected, atol=1e-4)
    queries = PackedQueries(prefixes, prefix, TAILS, tree)

    def in_many_passes(wanted):
        return np.concatenate([queries.read(wanted[first : first + 5]) for first in range(0, len(wanted), 5)])

    np.testing.assert_allclose(tree.log_probabilities(in_many_passes, len(TAILS)), expected, atol=1e-4)
    torch.testing.assert_close([state[:3] for state in prefix.cache.states.values()], before, rtol=0, atol=0)


def test_prompts_share_their_cache_up_to_the_first_piece_that_differs_and_no_further():
    prefixes, read = prefixes_of(), []
    unwatched = prefixes_of().model
    prefixes.model.register_forward_pre_hook(lambda _, inputs: read.append(inputs[0].shape[1]))
    a, b, c = [1] * 10, [2] * 20, [3] * 30
    for pieces in ([a, b, c], [a, c, b], [a, c], [b, c]):
        logits = prefixes.read(pieces).logits
        assert torch.equal(logits, PrefixCache(unwatched, torch.device("cpu"), 100).read(pieces).logits)
    assert read == [10, 20, 30, 30, 20, 20, 30]


@pytest.mark.parametrize("mixer", ["attention=dense", "attention=window attention.window=6"])
def test_continuations_side_by_side_are_those_written_alone(mixer):
    prefixes, firsts = prefixes_of(*mixer.split()), [torch.tensor([7, 8, 9])]
    written = prefixes.generate(
        prefixes.read(PIECES),
        count=3,
        max_new_tokens=9,
        sample=lambda logits: firsts.pop() if firsts else logits.argmax(-1),
        is_done=lambda tokens: tokens[0] == 8 and len(tokens) == 3,
    )
    assert list(map(len, written)) == [9, 3, 9]
    for tokens in written:
        logits = prefixes.model(torch.tensor([PIECES[0] + PIECES[1] + tokens[:-1]]), Context(), len(tokens) - 1)
        assert logits[0].argmax(-1).tolist() == tokens[1:]


TEXTS = ["Where is {it} now?", "two\n\nlines {0} {label}", "42 is it", "ünï <|endoftext|> %s ${x}", "the end."]
WORDS = ["card", "card arrival", "7"]
TEMPLATES = [r"Q: {text}\nA: {label}\n\n", '"{text}" is {label}.', r"{text}\t{label}", "{text} {label}\n"]


def trained_tokenizer(kind):
    """Its tokens span spaces and line ends, as GPT-2's and Llama 2's do."""
    inner = Tokenizer(models.BPE())
    if kind == "bytes":
        inner.pre_tokenizer, inner.decoder = pre_tokenizers.ByteLevel(add_prefix_space=False), decoders.ByteLevel()
    else:
        inner.pre_tokenizer, inner.decoder = pre_tokenizers.Metaspace(prepend_scheme="first"), decoders.Metaspace()
    alphabet = pre_tokenizers.ByteLevel.alphabet() + list(" \n\t\u200b")
    specials = ["<s>", "<|endoftext|>", "<|turn|>"]
    trainer = trainers.BpeTrainer(special_tokens=specials, initial_alphabet=alphabet, show_progress=False)
    inner.train_from_iterator([": ".join(TEXTS + WORDS) + " Q: A: \n\n", "\n\n", " \n"] * 3, trainer)
    inner.post_processor = processors.TemplateProcessing(single="<s> $A", special_tokens=[("<s>", 0)])
    return PreTrainedTokenizerFast(tokenizer_object=inner, chat_template=toy.CHAT)


@pytest.mark.parametrize("kind", ["bytes", "metaspace"])
@pytest.mark.parametrize("template", TEMPLATES)
@pytest.mark.parametrize("in_chat", [False, True])
def test_what_is_scored_is_the_joined_text_tokenised(kind, template, in_chat):
    tokenizer, shown = trained_tokenizer(kind), list(zip(TEXTS, [0, 1, 2, 0, 1], strict=True))
    prompter = Prompter(tokenizer, template, WORDS, in_chat)
    pieces, tails = prompter.prompt([shown[:2], shown[2:]], [*TEXTS, ""])
    before, middle, after = template.encode().decode("unicode_escape").replace("{label}", "{text}").split("{text}")
    safe = [text.replace("<|", "<\u200b|") for text in TEXTS]
    for query, tail in zip([*safe, ""], tails, strict=True):
        if in_chat:
            said = [
                said
                for text, (_, at) in zip(safe, shown, strict=True)
                for said in (before + text + middle.rstrip(), WORDS[at])
            ]
            turns = [
                {"role": ("user", "assistant")[at % 2], "content": each}
                for at, each in enumerate([*said, before + query + middle.rstrip()])
            ]
            whole = tokenizer.apply_chat_template(turns, tokenize=False, add_generation_prompt=True)
        else:
            whole = "".join(
                before + text + middle + WORDS[at] + (after or "\n\n")
                for text, (_, at) in zip(safe, shown, strict=True)
            )
            whole += before + query + middle
        for word, label in zip(WORDS, prompter.labels, strict=True):
            expected = tokenizer.encode(whole + word + prompter.ending, add_special_tokens=not in_chat)
            assert pieces[0] + pieces[1] + tail + label == expected
    assert (pieces[0] + pieces[1]).count(1) == 10 * in_chat, "a user's <|endoftext|> is text"


def test_a_label_that_begins_another_is_scored_with_its_end():
    decode = toy.tokenizer().decode
    plain, nested = (Prompter(toy.tokenizer(), TEMPLATES[0], words, False) for words in (["cat", "cow"], WORDS))
    assert list(map(decode, plain.labels)) == ["at", "ow"]
    assert list(map(decode, nested.labels)) == ["card\n", "card arrival\n", "7\n"]


@pytest.mark.parametrize("template", ["{text}", "{label}: {text}", "{text}{label}", "{text}: {label} {text}"])
def test_a_template_needs_a_text_and_then_a_label(template):
    with pytest.raises(UserError, match="must hold"):
        Prompter(toy.tokenizer(), template, WORDS, False)


def test_broken_and_copied_probes_are_dropped_and_counted(monkeypatch):
    task = job_of(TINY).task
    evaluator, order = task._evaluator(), [list(zip(task.spec.texts, task.spec.labels, strict=True))]
    said = [" Fine one\nTopic:", " never ends", f" {task.spec.texts[0].upper()}\nTopic:", " \nTopic:"]
    said += [" a\n\nMessage: b\nTopic:", " x<|endoftext|>\nTopic:", " fine ONE\nTopic:", " two\nlines\nTopic:"]
    monkeypatch.setattr(PrefixCache, "generate", lambda *_: task.prompter.encode_all(said))
    probes = evaluator.write_probes([order], 2, 100, "top", seed=0)
    assert (probes.texts, evaluator.probes_begun, evaluator.probes_dropped) == (["Fine one", "two\nlines"], 8, 6)
    assert probes.labels == evaluator.answers([order], probes.texts).argmax(1).tolist()
    said[:] = [" never ends"] * 3
    with pytest.raises(RunError, match="no usable probe"):
        evaluator.write_probes([order], 2, 1, "top", seed=0)


@pytest.mark.slow
@pytest.mark.hub
@pytest.mark.parametrize(
    "model", ["model.chat_template=false", "model.name=HuggingFaceTB/SmolLM2-135M-Instruct model.chat_template=true"]
)
def test_a_real_model_writes_probes_and_stock_transformers_repeats_its_answers_from_the_files(model):
    short = [
        "task.method=hido",
        "task.calibration_rows=4",
        "task.shots=8",
        "task.clusters=2",
        "task.candidates=1",
        "task.probes=4",
        "task.random_orders=2",
        "task.keep=1",
    ]
    result = lcx.launch("icl/quick", [*short, "data.val_items=2", "data.test_items=3", *model.split()])
    assert result.metrics["cost/probes_written"] > result.metrics["cost/probes_dropped"]
    order, prompt = json.loads((result.run_dir / "order.json").read_text()), (result.run_dir / "prompt.txt").read_text()
    tokenizer, stock = (
        AutoTokenizer.from_pretrained(order["model"]),
        AutoModelForCausalLM.from_pretrained(order["model"], dtype="float32"),
    )
    for answer in pd.read_csv(result.run_dir / "tables" / "answers.csv").itertuples():
        asked, log_p = prompt + order["before_query"] + answer.text + order["after_query"], []
        for word in order["label_words"].values():
            tokens = torch.tensor([tokenizer.encode(asked + word)])
            log_p.append(-stock(tokens, labels=tokens).loss.item() * (tokens.shape[1] - 1))
        logits = order["scale"] * (torch.tensor(log_p) + torch.tensor(list(order["label_offsets"].values())))
        assert logits.softmax(0).max().item() == pytest.approx(answer.probability, abs=2e-3)
