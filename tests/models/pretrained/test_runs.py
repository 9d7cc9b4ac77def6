"""Whole runs of `task=lm` on pretrained models: what they load, train and save."""

import json
import os
import shutil
import socket
import threading
from http.server import BaseHTTPRequestHandler, HTTPServer
from pathlib import Path

import huggingface_hub
import pytest
import torch
from peft import LoraConfig, get_peft_model
from tokenizers import Tokenizer
from tokenizers.processors import TemplateProcessing
from transformers import AutoModelForCausalLM

import lcx
from lcx.core.errors import UserError
from lcx.core.mixer import Context
from lcx.records.folder import RunFolder
from tests.helpers import assert_same_weights, job_of, load, spawn

SHORT = ["model=pretrained", "task.eval_lengths=[]", "trainer.max_steps=3", "optimizer.lr=1e-2"]


def launch(name, *overrides):
    return lcx.launch("lm/tiny", [*SHORT, f"model.name={name}", "stages=[fit,validate]", *overrides])


def saved_names(result):
    return load(result.run_dir, "best")["state_dict"].keys() - {"model.base.fingerprint"}


def test_a_frozen_model_scores_and_continues_as_stock_and_saves_no_weights(cli, saved):
    chosen = ["model=pretrained", f"model.name={saved('qwen2')}", "model.frozen=true", "model.device_map=cpu"]
    result, theirs = lcx.launch("lm/tiny", chosen), AutoModelForCausalLM.from_pretrained(saved("qwen2"))
    job = job_of("+experiment=lm/tiny", *chosen)
    examples = (test := job.data.items("test"))[torch.arange(len(test))].examples
    expected = torch.nn.functional.cross_entropy(theirs(examples.inputs).logits.mT, examples.targets)
    assert (result.metrics["test/loss"], saved_names(result)) == (pytest.approx(expected.item(), rel=1e-5), set())

    Path("prompt.txt").write_text("Call me")
    assert cli("predict", result.run_dir, "--input", "prompt.txt", "--output", "out.jsonl").status == 0
    tokenizer = job.task.model.tokenizer
    greedy = theirs.generate(torch.tensor([tokenizer.encode("Call me")]), max_new_tokens=20, do_sample=False)
    assert "Call me" + json.loads(Path("out.jsonl").read_text())["continuation"] == tokenizer.decode(
        greedy[0], skip_special_tokens=True
    )


def test_seer_distils_and_saves_only_its_gates_which_evaluate_finds_again(cli, saved):
    result = launch(saved("llama"), "attention=seer")
    assert saved_names(result) == {f"model.mixers.{layer}.gate.{part}_map" for layer in (0, 1) for part in "qk"}
    assert cli("evaluate", result.run_dir, "stages=[validate]", "output_dir=again").status == 0
    assert RunFolder("again").read_result().metrics["val/loss"] == result.metrics["val/loss"]
    untrained = launch(saved("llama"), "attention=seer", "optimizer.lr=1e-12")
    assert untrained.metrics["val/loss"] != result.metrics["val/loss"]


@pytest.mark.parametrize("tuning", ["attention=scale_invariant", "model.lora_rank=2"])
def test_fine_tuning_learns_resumes_and_keeps_what_it_changed(cli, saved, tuning):
    options = [tuning, "optimizer.schedule=constant", "optimizer.warmup=0", "trainer.limit_train_batches=3"]
    first, whole = launch(saved("gpt2"), *options), launch(saved("gpt2"), *options, "trainer.max_steps=6")
    assert whole.metrics["val/loss"] < first.metrics["val/loss"]
    assert all("lora" in name for name in saved_names(whole)) == ("lora" in tuning)
    assert cli("resume", first.run_dir, "trainer.max_steps=6").status == 0
    assert_same_weights(first.run_dir, whole.run_dir)
    assert cli("evaluate", whole.run_dir, "stages=[validate]", "output_dir=again").status == 0
    assert_same_weights(Path("again"), whole.run_dir, "best")


def test_gates_that_are_distilled_on_a_tuned_model_keep_its_weights_too(saved):
    tuned = launch(saved("llama"))
    steps = [f"init_from={tuned.run_dir}", "trainer.max_steps=1", "stages=[fit,validate]", "attention.sparsity=0"]
    distilled = lcx.launch("lm/seer_distill", steps)
    assert saved_names(tuned) < saved_names(distilled)
    assert distilled.metrics["val/loss"] == pytest.approx(tuned.metrics["val/loss"], rel=1e-5)


@torch.no_grad()
def test_an_adapter_gives_pefts_logits_and_alone_can_train(saved):
    config = LoraConfig(target_modules=["q_proj", "v_proj"], init_lora_weights=False)
    theirs = get_peft_model(AutoModelForCausalLM.from_pretrained(saved("qwen3")), config).eval()
    theirs.save_pretrained("adapter")
    job, tokens = job_of("+experiment=lm/tiny", *SHORT, "model.name=adapter"), torch.arange(12)[None]
    torch.testing.assert_close(job.task.model(tokens, Context()), theirs(tokens).logits, rtol=1e-4, atol=1e-4)
    assert {"lora" in name for name, weight in job.task.named_parameters() if weight.requires_grad} == {True}
    assert job.config.to_tree()["model"]["name"] == str(Path("adapter").absolute())


def test_a_model_that_has_changed_under_a_run_is_noticed(cli, saved):
    shutil.copytree(saved("llama"), "mine")
    result = launch("mine", "model.lora_rank=1")
    assert cli("predict", result.run_dir, "--output", "out.txt", "seed=1").status == 0
    (other := AutoModelForCausalLM.from_pretrained(saved("llama"))).lm_head.weight.data += 1
    other.save_pretrained("mine")
    assert "no longer has the weights" in cli("evaluate", result.run_dir).err


def test_a_models_own_code_runs_only_when_asked_for_and_a_saved_run_cannot_ask(cli, saved):
    config = json.loads((shutil.copytree(saved("llama"), Path("custom")) / "config.json").read_text())
    remote = {"model_type": "novel", "auto_map": {"AutoConfig": "code.Config", "AutoModelForCausalLM": "code.Model"}}
    Path("custom/config.json").write_text(json.dumps(config | remote))
    Path("custom/code.py").write_text("open('executed', 'w').close()")
    outcome = cli("+experiment=lm/tiny", *SHORT, "model.name=custom")
    assert (outcome.status, Path("executed").exists()) == (2, False)
    assert "model.trust_remote_code=true" in outcome.err

    run = launch("toy", "model.trust_remote_code=true").run_dir
    assert "--trust" in cli("evaluate", run).err
    assert cli("evaluate", run, "stages=[validate]", "--trust").status == 0


class NothingThere(BaseHTTPRequestHandler):
    def do_GET(self):
        self.send_error(404)

    do_HEAD = do_GET

    def log_message(self, *_):
        pass


@pytest.mark.parametrize(("is_up", "message"), [(True, "Check its spelling"), (False, "cannot be reached")])
def test_an_unknown_name_and_no_network_get_a_short_message(monkeypatch, is_up, message):
    with HTTPServer(("127.0.0.1", 0), NothingThere) as hub, socket.socket() as deaf:
        threading.Thread(target=hub.serve_forever, args=[0.01], daemon=True).start()
        deaf.bind(("127.0.0.1", 0))
        port = hub.server_port if is_up else deaf.getsockname()[1]
        monkeypatch.setattr(huggingface_hub.constants, "ENDPOINT", f"http://127.0.0.1:{port}")
        monkeypatch.setattr(huggingface_hub.constants, "HF_HUB_OFFLINE", False)
        with pytest.raises(UserError, match=message) as refusal:
            job_of("+experiment=lm/tiny", *SHORT, "model.name=nobody/nothing")
        hub.shutdown()
    assert len(str(refusal.value)) < 250


@pytest.mark.slow
@pytest.mark.hub
def test_prepare_fills_an_empty_cache_for_a_machine_with_no_network():
    environment = os.environ | {"HF_HOME": str(Path("hub").absolute())}
    for command, more in (("prepare", {}), ("check", {"HF_HUB_OFFLINE": "1"})):
        with spawn(command, "+experiment=icl/quick", env=environment | more) as process:
            _, complaint = process.communicate()
        assert process.returncode == 0, complaint


def test_a_folder_that_is_missing_or_incomplete_is_explained(cli, saved):
    shutil.copytree(saved("llama"), "bare", ignore=shutil.ignore_patterns("tokenizer*"))
    shutil.copytree(saved("llama"), "hollow", ignore=shutil.ignore_patterns("*.safetensors"))
    for name, message in {"./a/b/c": "neither a folder", "bare": "tokenizer", "hollow": "model.safetensors"}.items():
        outcome = cli("check", "+experiment=lm/tiny", *SHORT, f"model.name={name}")
        assert outcome.status == 2
        assert message in outcome.err


def test_a_model_whose_tokenizer_has_a_start_token_is_given_it(saved):
    folder = shutil.copytree(saved("llama"), Path("started").absolute())
    tokenizer = Tokenizer.from_file(str(folder / "tokenizer.json"))
    start = tokenizer.token_to_id("<|turn|>")
    tokenizer.post_processor = TemplateProcessing("<|turn|> $A", special_tokens=[("<|turn|>", start)])
    tokenizer.save(str(folder / "tokenizer.json"))

    chosen = ["model=pretrained", f"model.name={folder}", "model.frozen=true", "task.eval_lengths=[]"]
    split = job_of("+experiment=lm/tiny", *chosen).data.items("val")
    inputs, targets, *_ = split[torch.arange(len(split))].examples
    started = torch.cat([torch.full_like(inputs[:, :1], start), inputs[:, 1:]], 1)
    theirs = AutoModelForCausalLM.from_pretrained(folder)
    for overrides, tokens in (([], started), (["task.start_token=false"], inputs)):
        expected = torch.nn.functional.cross_entropy(theirs(tokens).logits.mT, targets).item()
        result = lcx.launch("lm/tiny", [*chosen, "stages=[fit,validate]", *overrides])
        assert result.metrics["val/loss"] == pytest.approx(expected, rel=1e-5)
