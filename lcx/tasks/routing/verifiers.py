"""Judges of whether two continuations of one text mean different things."""

import re
import sys
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from functools import cache
from importlib.metadata import entry_points
from pathlib import Path
from typing import NamedTuple

from lcx.core.errors import UserError, suggest
from lcx.core.seeds import digest
from lcx.generation.chat import encode_prompt
from lcx.models.pretrained.embedder import load_embedder
from lcx.models.pretrained.exact_logits import exact_logits
from lcx.models.pretrained.frozen import load_frozen
from lcx.models.pretrained.hub import Source
from lcx.models.pretrained.loading import load_tokenizer
from lcx.tasks.routing.packed_cache import PackedCache

NUMBER = re.compile(r"\d+(?:[.,]\d+)*")
JUDGED_CONTEXT = 2000  # characters
QUESTION = """A text so far:
{context}

One way in which it goes on:
{reference}

Another way:
{other}

Do the two ways differ in their meaning, their logic or their conclusion, and not just in wording? Answer Yes or No."""


class Fork(NamedTuple):
    context: str
    """The prompt, and the answer's sentences before this one."""
    reference: str
    """The large model's sentence."""
    other: str
    """The same, where it took the small model's token and went on from there."""


Verifier = Callable[[Sequence[Fork]], list[bool]]
"""True where the two diverge."""


@dataclass(frozen=True, kw_only=True)
class Options:
    """What a verifier is made from."""

    model: str
    similarity: float
    device: str


def mismatch(options: Options) -> Verifier:
    """Every difference counts. This is the paper's ablation."""
    return lambda forks: [fork.reference != fork.other for fork in forks]


def embedding(options: Options) -> Verifier:
    """A stand-in for the paper's verifier: the two have other numbers, or their embeddings are not alike."""
    embed = load_embedder(options.model, "task.verifier_model")

    def diverges(fork: Fork) -> bool:
        if NUMBER.findall(fork.reference) != NUMBER.findall(fork.other):
            return True
        if not (fork.reference.strip() and fork.other.strip()):
            return fork.reference.strip() != fork.other.strip()
        reference, other = embed([fork.reference, fork.other])
        return bool(reference @ other < options.similarity)

    return lambda forks: list(map(diverges, forks))


def judge(options: Options) -> Verifier:
    """An instruction-tuned model is asked, as in the paper. The wording is ours, and no token is marked."""
    if not load_tokenizer(Source("task.verifier_model", options.model)).chat_template:
        raise UserError(
            f"task.verifier=judge asks a chat model, and task.verifier_model={options.model} has no chat template. "
            "Name an instruction-tuned model there, such as Qwen/Qwen2.5-7B-Instruct."
        )
    model = load_frozen("task.verifier_model", options.model, options.device).to(options.device)
    model.require_packing("task.verifier_model", "routing")
    tokenizer = model.tokenizer
    yes, no = (tokenizer.encode(word, add_special_tokens=False)[0] for word in ("Yes", "No"))

    def diverges(fork: Fork) -> bool:
        question = QUESTION.format(context=fork.context[-JUDGED_CONTEXT:], reference=fork.reference, other=fork.other)
        with exact_logits(model.base.network, [yes, no]):
            (logits,) = PackedCache(model, 1).read({0: encode_prompt(tokenizer, question, in_chat=True)}).logits
        return bool(logits[yes] > logits[no])

    return lambda forks: [fork.reference != fork.other and diverges(fork) for fork in forks]


BUILT_IN = {make.__name__: make for make in (embedding, judge, mismatch)}


def find(name: str) -> Callable[[Options], Verifier]:
    """One of these, or an installed plugin's. A saved run can thus name no code that its reader has not installed."""
    plugins = entry_points(group="lcx.verifiers")
    if name not in (known := [*BUILT_IN, *sorted(plugins.names)]):
        raise UserError(f"There is no task.verifier={name}. {suggest(name, known)}")
    return BUILT_IN.get(name) or plugins[name].load()


def describe(name: str, options: Options) -> str:
    """A verifier's name in results, with the options that it reads."""
    read = {"mismatch": "", "judge": f" ({options.model})"}
    return f"the {name} verifier" + read.get(name, f" ({options.model}, {options.similarity:g})")


def source_hashes(name: str, options: Options) -> dict[str, str]:
    """The identity of what a verifier takes from outside lcx: a plugin's source code, and the model's files."""
    hashes = {} if name == "mismatch" else Source("task.verifier_model", options.model).hashes("verifier_model")
    if name not in BUILT_IN:
        module = entry_points(group="lcx.verifiers")[name].module
        imported = _hash_when_imported(find(name), module)
        current = _package_hash(module)
        # A process that outlives an edit runs the old code, or a mix of the old and the new.
        hashes["verifier"] = current if current == imported else digest([imported, current])
    return hashes


@cache
def _hash_when_imported(_make: Callable[[Options], Verifier], module: str) -> str:
    """Reloading the module gives a new `_make`, and so a new hash."""
    return _package_hash(module)


def _package_hash(module: str) -> str:
    """A hash of the Python files in the top-level package of an imported module, or of the module if it has none."""
    parts = module.split(".")
    parents = (sys.modules[".".join(parts[:end])] for end in range(1, len(parts) + 1))
    top = Path(next(file for parent in parents if (file := getattr(parent, "__file__", None))))  # past namespaces
    files = sorted(top.parent.rglob("*.py")) if top.name == "__init__.py" else [top]
    return digest([(file.relative_to(top.parent).as_posix(), file.read_bytes()) for file in files])
