"""Decoding and labels, against stock transformers with no cache, in float64."""

from functools import cache, partial

import numpy as np
import pytest
import torch

from lcx.models.pretrained import toy
from lcx.models.router import Router
from lcx.models.thresholds import Thresholds
from lcx.tasks.routing import labels
from lcx.tasks.routing.labels import Kind, Labeller
from lcx.tasks.routing.quality import is_right
from lcx.tasks.routing.rules import Setting
from tests.helpers import job_of

PROMPTS = [[5, 80, 33, 7], [70], [9, 9, 120, 64, 31, 2, 200]]
NEW, END = 8, toy.tokenizer().eos_token_id
STOCK = {"small": toy.network("toy_small").double(), "large": toy.network().double()}


def task_of(*options):
    return job_of(
        "+experiment=routing/tiny", "trainer.precision=64-true", f"task.new_tokens={NEW}", *options
    ).task.eval()


@pytest.fixture(scope="module")
def task():
    return task_of()


@cache
@torch.no_grad()
def best(model, *text):
    return int(STOCK[model](torch.tensor([text]), use_cache=False).logits[0, -1].argmax())


def plainly(prompt, who, count=NEW):
    text = list(prompt)
    for _ in range(count):
        if text[-1] != END:
            text.append(best(who(text), *text))
    return text[len(prompt) :]


@pytest.mark.parametrize(("threshold", "model"), [(0, "large"), (1.01, "small")])
def test_the_ends_of_the_threshold_give_each_models_own_text(task, threshold, model):
    answers = task.decoder.routed(partial(task.rules.route, Setting("router", "", threshold)), PROMPTS)
    assert [each.tokens for each in answers] == [plainly(prompt, lambda _: model) for prompt in PROMPTS]
    assert answers == task.decoder.alone(getattr(task.model, model), PROMPTS)
    assert [each.large_read for each in answers] == [(len(it) + NEW - 1) * (model == "large") for it in PROMPTS]


def test_an_oracle_that_routes_each_disagreement_gives_the_large_models_text(task):
    def oracle(proposals, texts):
        return proposals.token != torch.tensor([best("large", *text) for text in texts])

    answers = task.decoder.routed(oracle, PROMPTS)
    assert [each.tokens for each in answers] == [plainly(prompt, lambda _: "large") for prompt in PROMPTS]
    assert {is_large for each in answers for is_large in each.by_large} == {False, True}


def test_two_caches_equal_recomputing_and_the_large_model_reads_no_token_twice(task):
    def who(text):
        return "large" if sum(text) % 3 == 0 else "small"

    read = []
    embedding = task.model.large.base.network.get_input_embeddings()
    with embedding.register_forward_pre_hook(lambda _, inputs: read.append(inputs[0].numel())):
        answers = task.decoder.routed(lambda _, texts: torch.tensor([who(it) == "large" for it in texts]), PROMPTS)
    assert [each.tokens for each in answers] == [plainly(prompt, who) for prompt in PROMPTS]
    up_to_last_call = [
        len(prompt) + np.flatnonzero(it.by_large)[-1] for prompt, it in zip(PROMPTS, answers, strict=True)
    ]
    assert ([each.large_read for each in answers], sum(read)) == (up_to_last_call, sum(up_to_last_call))


def test_a_text_stops_at_its_end_token_while_the_others_go_on(task, monkeypatch):
    whole = [plainly(prompt, lambda _: "large") for prompt in PROMPTS]
    monkeypatch.setattr(type(task.model), "ends", {end := whole[0][2]})
    answers = task.decoder.routed(lambda _, texts: torch.ones(len(texts), dtype=torch.bool), PROMPTS)
    assert [each.tokens for each in answers] == [it[: it.index(end) + 1] if end in it else it for it in whole]


def test_the_large_model_follows_each_differing_token_and_the_verifier_labels_it(task, monkeypatch):
    monkeypatch.setattr(labels, "BRANCHES", 5)
    monkeypatch.setattr(Labeller, "_text", lambda _, tokens: "".join(chr(1000 + token) for token in tokens))
    forks, expected, text = [], [], partial(Labeller._text, None)

    def verify(some):
        forks.extend(some)
        return [ord(fork.other[-1]) % 2 == 1 for fork in some]

    found = Labeller(decoder=task.decoder, verify=verify, sentence_tokens=3).label(PROMPTS)
    for prompt, labelled in zip(PROMPTS, found, strict=True):
        answer, kinds = plainly(prompt, lambda _: "large"), [Kind.IDENTICAL] * NEW
        for at in range(NEW):
            if (token := best("small", *prompt, *answer[:at])) != answer[at]:
                other = [*answer[:at], token, *plainly([*prompt, *answer[:at], token], lambda _: "large", 2)][:NEW]
                expected.append((text(prompt), text(answer[: at + 3]), text(other)))
                kinds[at] = Kind.DIVERGENT if other[-1] % 2 else Kind.NEUTRAL
        assert (labelled.answer.tolist(), labelled.kind.tolist()) == (answer, kinds)
    assert forks == expected
    assert {kind for each in found for kind in each.kind.tolist()} == set(Kind)


def test_the_verifier_sees_whole_sentences(task):
    encode, labeller = task.model.tokenizer.encode, Labeller(decoder=task.decoder, verify=None, sentence_tokens=99)
    fork = labeller._fork(encode("Q\n"), encode("Take 1. It is 2.5 m. So"), len("Take 1. It is 2."), encode("3 m."))
    assert fork == ("Q\nTake 1.", " It is 2.5 m.", " It is 2.3 m.")


def test_one_model_twice_is_all_identical_and_needs_no_verifier():
    labeller = Labeller(decoder=task_of("model.small=toy").decoder, verify=pytest.fail, sentence_tokens=3)
    assert [each.kind.tolist() for each in labeller.label(PROMPTS)] == [[Kind.IDENTICAL] * NEW] * len(PROMPTS)


@torch.no_grad()
def test_the_features_of_a_label_are_those_that_decoding_meets(task, monkeypatch):
    monkeypatch.setattr(labels, "LOGITS", 3)
    (labelled,), met = task.labeller.label(PROMPTS[:1]), []
    task.decoder.routed(lambda proposals, _: met.append(proposals) or torch.tensor([True]), PROMPTS[:1])
    torch.testing.assert_close(list(labelled.proposals), list(map(torch.cat, zip(*met, strict=True))))
    stock = STOCK["small"](torch.tensor(PROMPTS[:1]), output_hidden_states=True)
    torch.testing.assert_close(met[0].hidden[0], stock.hidden_states[-1][0, -1])
    torch.testing.assert_close(met[0].top_logits[0], stock.logits[0, -1].sort(descending=True).values[:100])
    torch.testing.assert_close(met[0].entropy[0], torch.distributions.Categorical(logits=stock.logits[0, -1]).entropy())


def test_the_papers_router_has_56_million_weights():
    with torch.device("meta"):
        assert sum(weight.numel() for weight in Router(1536, 1536, 1024, 6, 0.1).parameters()) == 56_302_081


def test_a_threshold_is_the_one_that_routes_least_at_its_recall():
    random, tables = np.random.default_rng(0), Thresholds()
    scores, entropy = random.random(200).round(2), 5 * random.random(200)
    tables.calibrate(scores, entropy, is_divergent := random.random(200) < scores)
    for recall in (0.01, 0.5, 0.95, 1):
        least = min((scores >= each).mean() for each in scores if (scores[is_divergent] >= each).mean() >= recall)
        assert (scores >= tables.for_recall(recall)).mean() == least
        assert tables.share_at(tables.for_recall(recall)) == pytest.approx(least)
    assert [(entropy >= tables.for_share("entropy", share)).mean() for share in (0, 0.1, 1)] == [0, 0.1, 1]
    shares = [tables.share_at(threshold) for threshold in np.linspace(0, 1.01, 50)]
    assert (shares[0], shares[-1], shares) == (1, 0, sorted(shares, reverse=True))


def test_random_routing_keeps_its_rate(task):
    setting = Setting("random", "", task.model.thresholds.for_share("random", 0.3))
    routed = task.rules.route(setting, None, [[number] for number in range(4000)])
    assert routed.double().mean().item() == pytest.approx(0.3, abs=0.025)


@pytest.mark.parametrize(
    ("text", "answer", "expected"),
    [
        ("12 + 5 = 17.", "17", True),
        ("17 is wrong, it is 170", "17", False),
        ("That makes $1,250.00", "1250", True),
        ("from 10-3", "3", True),
        ("It is -3", "3", False),
        ("No idea", "3", False),
        ("It is new  york.", "New York", True),
        ("Yorkshire", "York", False),
        ("It is a tie between A and B, so B.", "A", False),
        ("I choose (A), a good one", "A", True),
        ("Written in C++", "C", False),
        ("首都是北京。", "北京", True),
        ("It costs $5.50", "$5", False),
    ],
)
def test_an_answer_is_the_last_number_or_whole_words(text, answer, expected):
    assert is_right(text, answer) == expected
