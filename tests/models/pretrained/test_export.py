"""What `lcx export` writes of a pretrained model, as stock transformers and peft load it."""

import json
import shutil
from pathlib import Path

import huggingface_hub
import pytest
import torch
from peft import AutoPeftModelForCausalLM, LoraConfig, PeftModel, get_peft_model
from safetensors.torch import load_file
from transformers import AutoModelForCausalLM, AutoTokenizer

import lcx
from lcx.core.mixer import Context
from lcx.models.pretrained import export, toy

SHORT = ["model=pretrained", "task.eval_lengths=[]", "trainer.max_steps=2", "optimizer.lr=3e-2", "optimizer.warmup=0"]
TOKENS = torch.arange(40, 80)[None]
WINDOW = ["attention=window", "attention.window=3"]
HYBRID = ["attention=hybrid", "attention.pattern=[dense,window]", "attention.window.window=3"]


def tune(name, *overrides):
    small = ["data.eval_tokens=64", "stages=[fit,validate]"]
    return lcx.launch("lm/tiny", [*SHORT, *small, f"model.name={name}", *overrides]).run_dir


@torch.no_grad()
def assert_gives_the_runs_logits(theirs, run, untuned, tolerance=1e-4):
    ours = lcx.load(run).module(TOKENS, Context())
    torch.testing.assert_close(theirs(TOKENS).logits, ours, rtol=tolerance, atol=tolerance)
    assert (untuned(TOKENS).logits - ours).abs().max() > 100 * tolerance, "or the base would pass too"


def assert_portable(folder, *paths):
    assert {file.suffix for file in Path(folder).iterdir()} <= {".json", ".safetensors", ".yaml", ".md", ".jinja"}
    for file in Path(folder).iterdir():
        assert not any(str(path).encode() in file.read_bytes() for path in (Path.cwd(), *paths)), file


@pytest.mark.parametrize(
    ("architecture", "overrides"),
    [
        ("gpt2", []),  # whose embeddings are tied
        ("gemma3_text", ["model.lora_rank=2"]),  # tied too, and with windows of its own
        ("llama", WINDOW),
        pytest.param("qwen2", HYBRID, marks=pytest.mark.slow),
        pytest.param("mistral", [*WINDOW, "model.lora_rank=2"], marks=pytest.mark.slow),
        pytest.param("mixtral", WINDOW, marks=pytest.mark.slow),
        pytest.param("phi3", WINDOW, marks=pytest.mark.slow),
        pytest.param("qwen3", WINDOW, marks=pytest.mark.slow),
        pytest.param("gemma4_text", [], marks=pytest.mark.slow),
    ],
)
def test_a_whole_model_gives_the_runs_logits(cli, saved, architecture, overrides):
    run = tune(saved(architecture), *overrides)
    outcome = cli("export", run, "--output=out", *["--merge"] * (overrides == ["model.lora_rank=2"]))
    assert outcome.status == 0, outcome.err
    untuned = AutoModelForCausalLM.from_pretrained(saved(architecture))
    theirs = AutoModelForCausalLM.from_pretrained("out")
    assert_gives_the_runs_logits(theirs, run, untuned)
    is_tied = theirs.get_output_embeddings().weight is theirs.get_input_embeddings().weight
    assert is_tied == untuned.config.tie_word_embeddings
    assert_portable("out", saved(architecture))


def test_an_adapter_gives_the_runs_logits_and_the_template_is_the_models_own(cli, saved):
    base = shutil.copytree(saved("qwen3"), Path("base").absolute())
    template = toy.CHAT + "{% if enable_thinking is not false %}<think>{% endif %}"
    (base / "chat_template.jinja").write_text(template)
    run = tune(base, "model.lora_rank=2")
    assert cli("export", run, "--output=out").status == 0
    theirs = PeftModel.from_pretrained(AutoModelForCausalLM.from_pretrained(base), "out")
    assert_gives_the_runs_logits(theirs, run, AutoModelForCausalLM.from_pretrained(base))
    assert AutoTokenizer.from_pretrained("out").chat_template == template
    assert not Path("out/model.safetensors").exists()
    assert_portable("out")


def test_an_adapter_that_was_loaded_and_trained_on_names_its_base_on_the_hub_by_commit(cli, saved, monkeypatch):
    monkeypatch.setattr(huggingface_hub.constants, "HF_HUB_CACHE", str(Path("hub").absolute()))
    monkeypatch.setattr(huggingface_hub.constants, "HF_HUB_OFFLINE", True)
    commit = "a" * 40
    shutil.copytree(saved("llama"), f"hub/models--some--model/snapshots/{commit}")
    Path("hub/models--some--model/refs").mkdir()
    Path("hub/models--some--model/refs/main").write_text(commit)
    config = LoraConfig(target_modules=["q_proj", "v_proj"], init_lora_weights=False)
    first = get_peft_model(AutoModelForCausalLM.from_pretrained("some/model"), config).eval()
    first.save_pretrained("adapter", save_embedding_layers=False)

    run = tune("adapter")
    assert cli("export", run, "--output=out").status == 0
    assert json.loads(Path("out/adapter_config.json").read_text())["revision"] == commit
    assert_gives_the_runs_logits(AutoPeftModelForCausalLM.from_pretrained("out"), run, first)
    assert_portable("out")


@pytest.mark.parametrize(
    ("architecture", "overrides", "reason"),
    [
        ("llama", ["attention=seer"], "is Seer"),
        ("llama", ["attention.qk_norm=true"], "normalises"),
        ("llama", [*WINDOW, "attention.sinks=1"], "sink tokens"),
        ("gemma3_text", WINDOW, "cannot express"),  # whose windowed layers have another rotation
    ],
)
def test_another_attention_is_never_written_as_a_model_for_transformers(cli, saved, architecture, overrides, reason):
    run = tune(saved(architecture), *overrides, "trainer.max_steps=1")
    outcome = cli("export", run, "--output=out")
    assert (outcome.status, "cannot give this run's logits" in outcome.out, reason in outcome.out) == (0, True, True)
    assert not list(Path("out").glob("*config.json"))
    scored = torch.load(run / "checkpoints/best.ckpt")["state_dict"]
    written = {f"model.{name}": weight for name, weight in load_file("out/model.safetensors").items()}
    torch.testing.assert_close(written, scored, rtol=0, atol=0)


def test_a_model_that_loads_to_other_logits_is_not_kept(cli, monkeypatch):
    run = tune("toy", "model.lora_rank=2")
    monkeypatch.setattr(export, "_merged", lambda adapted: adapted.unload())
    outcome = cli("export", run, "--output=exports/out")
    assert (outcome.status, "logits differ" in outcome.err, list(Path("exports").iterdir())) == (1, True, [])


@pytest.mark.slow
@pytest.mark.hub
@pytest.mark.parametrize("overrides", [[], ["model.lora_rank=4", "optimizer.lr=1e-2"], ["attention=window"]])
def test_smollm_leaves_lcx_with_its_logits(cli, overrides):
    name = "HuggingFaceTB/SmolLM2-135M"
    run = tune(name, "optimizer.lr=1e-3", "data.batch_size=1", *overrides)
    assert cli("export", run, "--output=out").status == 0
    theirs = AutoModelForCausalLM.from_pretrained("out", dtype="float32")
    assert_gives_the_runs_logits(theirs, run, AutoModelForCausalLM.from_pretrained(name, dtype="float32"), 1e-3)
    text = "Call me  Ishmael, in 1851.\n"
    assert AutoTokenizer.from_pretrained("out").encode(text) == AutoTokenizer.from_pretrained(name).encode(text)
    assert_portable("out")
