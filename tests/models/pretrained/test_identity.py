"""What was made from a model or a verifier is reused only while their files stay the same."""

import json
import shutil
import sys
from importlib.metadata import EntryPoint, EntryPoints
from pathlib import Path

import huggingface_hub
import pytest
import torch
from peft import LoraConfig, get_peft_model
from safetensors.torch import load_file, save_file
from transformers import AutoModelForCausalLM

from lcx.core.mixer import Context
from lcx.models.pretrained import identity, toy
from lcx.models.pretrained.frozen import load_frozen
from lcx.tasks.routing import verifiers
from lcx.tasks.routing.labels import Kind, Labeller
from tests.helpers import job_of

ROUTING = "+experiment=routing/tiny"


def hashes(name, revision=None):
    return load_frozen("model.name", str(name), "cpu", revision=revision).source_hashes


def change_the_last_weight(folder):
    weights = load_file(file := Path(folder, "model.safetensors"))
    max(weights.values(), key=torch.numel).view(-1)[-1] += 1
    save_file(weights, file, {"format": "pt"})


def change_json(file, **changes):
    Path(file).write_text(json.dumps(json.loads(Path(file).read_text()) | changes))


def test_a_folder_is_known_by_its_content_wherever_it_lies(saved):
    shutil.copytree(saved("llama"), "mine")
    Path("mine/README.md").write_text("Notes")
    seen = [hashes("mine")["name"]]
    assert hashes(saved("llama")) == {"name": seen[0]}
    for change in (
        lambda: change_the_last_weight("mine"),
        lambda: change_json("mine/config.json", rms_norm_eps=0.1),
        lambda: Path("mine/chat_template.jinja").write_text("{{ messages[0].content }}"),
    ):
        change()
        seen.append(hashes("mine")["name"])
    assert len(set(seen)) == 4
    assert hashes("toy") == {}


def test_a_large_file_is_read_once_until_it_changes(saved, monkeypatch):
    folder, read, sha256 = shutil.copytree(saved("llama"), Path("mine")), [], identity._sha256
    monkeypatch.setattr(identity, "LARGE_BYTES", 0)
    first = identity.folder_hash(folder, with_code=False)
    monkeypatch.setattr(identity, "_sha256", lambda file: read.append(file.name) or sha256(file))
    assert (identity.folder_hash(folder, with_code=False), read) == (first, [])
    change_the_last_weight(folder)
    assert identity.folder_hash(folder, with_code=False) != first
    assert read == ["model.safetensors"]


def test_an_adapter_is_known_by_its_base_too(saved):
    base = shutil.copytree(saved("llama"), Path("base").absolute())
    get_peft_model(AutoModelForCausalLM.from_pretrained(base), LoraConfig()).save_pretrained("adapter")
    before = hashes("adapter")
    change_the_last_weight(base)
    assert before != hashes("adapter") != hashes(base)


def test_a_model_from_the_hub_is_known_by_its_commit(saved, monkeypatch):
    monkeypatch.setattr(huggingface_hub.constants, "HF_HUB_CACHE", str(Path("hub").absolute()))
    monkeypatch.setattr(huggingface_hub.constants, "HF_HUB_OFFLINE", True)
    repository = Path("hub/models--some--model")
    (repository / "refs").mkdir(parents=True)
    for commit in ("a" * 40, "b" * 40):
        shutil.copytree(saved("llama"), repository / "snapshots" / commit)
        (repository / "refs/main").write_text(commit)
        assert hashes("some/model") == {"name": commit}
    assert hashes("some/model", revision="a" * 40) == {"name": "a" * 40}


def test_labels_follow_an_edit_to_any_file_of_a_plugin_verifier(monkeypatch):
    Path("judges").mkdir()
    Path("judges/__init__.py").write_text(
        "from judges.rule import SO\nmine = lambda _: lambda forks: [SO] * len(forks)"
    )
    monkeypatch.syspath_prepend(Path.cwd())
    plugins = EntryPoints([EntryPoint("mine", "judges:mine", "lcx.verifiers")])
    monkeypatch.setattr(verifiers, "entry_points", lambda group: plugins)

    def kinds():
        job = job_of(ROUTING, "task.verifier=mine", "task.verifier_model=toy")
        assert job.task.source_hashes.keys() == {"verifier"}
        return {int(kind) for case in job.items("val").each for kind in case.labels.kind} - {Kind.IDENTICAL}

    Path("judges/rule.py").write_text("SO = True")
    assert kinds() == {Kind.DIVERGENT}
    Path("judges/rule.py").write_text("SO = False")
    kinds()  # with the code that was imported before, whose labels must not pass for the new code's
    del sys.modules["judges"], sys.modules["judges.rule"]
    assert kinds() == {Kind.NEUTRAL}
    del sys.modules["judges"], sys.modules["judges.rule"]


@pytest.mark.slow
@pytest.mark.parametrize("key", ["model.small", "task.verifier_model"])
def test_labels_follow_a_change_to_a_models_folder(saved, monkeypatch, key):
    shutil.copytree(saved("llama"), "mine")
    change_json("mine/config.json", max_position_embeddings=2048)
    label, calls = Labeller.label, []
    monkeypatch.setattr(Labeller, "label", lambda *arguments: calls.append(None) or label(*arguments))
    options = [ROUTING, "task.verifier=judge", "task.verifier_model=toy", "task.new_tokens=2", f"{key}=mine"]
    for _ in range(2):
        (job := job_of(*options)).items("val")
    assert (len(calls), [*job.task.source_hashes, *job.task.model.source_hashes]) == (1, [key.partition(".")[2]])
    change_the_last_weight("mine")
    job_of(*options).items("val")
    assert len(calls) == 2


def test_frames_are_encoded_anew_when_the_models_preprocessing_changes():
    def encoded():
        job = job_of("+experiment=video_qa/tiny", "model.name=mine", "task.method=uniform")
        return job.task(job.items("val")[torch.tensor([0])], Context())[0]["uniform"].encoded

    processor, network = toy.vision_language()
    network.save_pretrained("mine")
    processor.save_pretrained("mine")
    assert [encoded(), encoded()] == [3, 0]
    processor.image_processor.image_mean = [0.1, 0.2, 0.3]
    processor.save_pretrained("mine")
    assert encoded() == 3
