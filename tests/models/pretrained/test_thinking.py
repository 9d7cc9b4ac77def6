"""A reasoning model is told not to think, wherever its chat template is applied."""

import pytest
import torch

from lcx.core.mixer import Context
from lcx.generation.prompt_format import PromptFormat
from lcx.generation.thinking import with_thinking
from lcx.memory import KVzip, attached
from lcx.memory.memory import Memory
from lcx.models.pretrained import toy
from lcx.models.pretrained.vision import VisionLanguage
from lcx.tasks.routing import verifiers
from lcx.tasks.routing.packed_cache import PackedCache
from tests.helpers import job_of

NO_THOUGHT = "<think>\n\n</think>\n\n"
SWITCH = "{% if add_generation_prompt and enable_thinking is false %}{{ '<think>\\n\\n</think>\\n\\n' }}{% endif %}"
ALWAYS = "{% if add_generation_prompt %}{{ '<think>\\n' }}{% endif %}"
CHAT = [{"role": "user", "content": "Why?"}, {"role": "assistant", "content": "So."}, {"role": "user", "content": "Oh"}]


def tokenizer_with(template):
    tokenizer = toy.tokenizer()
    tokenizer.chat_template = template
    return tokenizer


def rendered(tokenizer, **options):
    return tokenizer.apply_chat_template(CHAT, tokenize=False, **{"add_generation_prompt": True} | options)


@pytest.fixture
def reasoner():
    """The folder of a model that thinks unless it is told not to, as Qwen3 does."""
    toy.network().save_pretrained("reasoner")
    tokenizer_with(toy.CHAT + SWITCH).save_pretrained("reasoner")
    return "reasoner"


@pytest.mark.parametrize(
    "before", ["", "\n", "  ", "{% macro role(turn) %}{{ turn.role }}{% endmacro %}{{ role(messages[0]) }}"]
)
@pytest.mark.parametrize("after", ["", "\n", " \n\n"])
def test_the_choice_renders_as_the_templates_own_switch_does(before, after):
    tokenizer = tokenizer_with(before + toy.CHAT + SWITCH + after)
    for thinking in (False, True):
        assert rendered(with_thinking(tokenizer, thinking)) == rendered(tokenizer, enable_thinking=thinking)
    assert NO_THOUGHT not in rendered(with_thinking(tokenizer, None))


def test_a_thought_that_the_template_always_opens_is_closed():
    tokenizer = tokenizer_with({"default": toy.CHAT + ALWAYS})
    assert rendered(with_thinking(tokenizer, False)).endswith("assistant\n" + NO_THOUGHT)
    assert rendered(with_thinking(tokenizer, True)).endswith("assistant\n<think>\n")
    assert "think" not in rendered(with_thinking(tokenizer, False), add_generation_prompt=False)


@pytest.mark.parametrize(("options", "is_off"), [([], True), (["model.thinking=true"], False)])
def test_each_tasks_prompt_follows_the_models_option(reasoner, options, is_off):
    longqa = job_of("+experiment=longqa/tiny", f"model.name={reasoner}", "task.chat_template=true", *options).task
    prompt_format = longqa.prompter.format_for(True)
    icl = job_of("+experiment=icl/tiny", f"model.name={reasoner}", "model.chat_template=true", *options).task
    routing = job_of("+experiment=routing/tiny", f"model.large={reasoner}", "model.chat_template=true", *options)
    prompt = routing.task._encode(routing.data.items("val"))[0]
    endings = [
        prompt_format.decode(prompt_format.generation_prompt),
        icl.prompter.template.ask,
        prompt_format.decode(prompt),
    ]
    assert [ending.endswith(NO_THOUGHT) for ending in endings] == [is_off] * 3


def test_the_judge_never_thinks(reasoner, monkeypatch):
    asked, read = [], PackedCache.read
    monkeypatch.setattr(PackedCache, "read", lambda pack, unread: asked.append(unread[0]) or read(pack, unread))
    verifiers.judge(verifiers.Options(model=reasoner, similarity=0, device="cpu"))([verifiers.Fork("", "a", "b")])
    assert toy.tokenizer().decode(asked[0]).endswith(NO_THOUGHT)


def test_kvzip_asks_an_attached_model_to_repeat_without_thinking(monkeypatch):
    tokenizer, asked = tokenizer_with(toy.CHAT + SWITCH), []

    def score_chunk(read, instruction, chunk):
        asked.append(tokenizer.decode(instruction))
        return [torch.ones(2, chunk.stop - chunk.start)] * 2

    monkeypatch.setattr("lcx.memory.kvzip.score_chunk", score_chunk)
    with attached(toy.network().eval(), KVzip(), tokenizer) as memory:
        memory.read(range(20))
    assert asked[0].endswith(NO_THOUGHT)
    assert tokenizer.chat_template == toy.CHAT + SWITCH


def test_a_vision_model_never_thinks():
    processor, network = toy.vision_language()
    processor.chat_template += SWITCH
    network.save_pretrained("mine")
    processor.save_pretrained("mine")
    model = VisionLanguage(device="cpu", name="mine", revision=None, dtype="auto", image_size=None)
    assert model.tokenizer.decode(model.tokens(["Why?"])).endswith(NO_THOUGHT)


def test_longqa_grades_the_reply_and_not_the_thoughts(reasoner, monkeypatch):
    reply = toy.tokenizer().encode("<think>Is it 7?</think>It is 8.")
    monkeypatch.setattr(Memory, "generate_batch", lambda _, memories, *__: [reply] * len(memories))
    job = job_of("+experiment=longqa/tiny", f"model.name={reasoner}", "model.thinking=true")
    (marked,) = job.task(job.items("val")[torch.tensor([0])], Context())
    assert {row["reply"] for row in marked.rows["full"]} == {"It is 8."}


def test_a_control_token_that_opens_a_thought_does_not_end_the_reply():
    tokenizer = toy.tokenizer()
    tokenizer.add_tokens(["[THINK]", "[/THINK]"], special_tokens=True)
    assert PromptFormat.of(tokenizer, chat=True).end_tokens == set(tokenizer.encode("<|endoftext|><|turn|>"))
