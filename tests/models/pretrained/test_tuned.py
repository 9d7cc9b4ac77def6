"""A run of `lm` as the model of another task, and a run whose model has moved."""

import json
import shutil
from pathlib import Path

import pytest
import torch
import yaml
from peft import LoraConfig, get_peft_model
from transformers import AutoModelForCausalLM

import lcx
from lcx.core.errors import UserError
from lcx.core.mixer import Context
from lcx.models import pretrained
from lcx.models.pretrained.loading import load_network
from lcx.records.folder import RunFolder
from tests.helpers import config_of, job_of, load, save_tokenizer, scores

SHORT = ["task.eval_lengths=[]", "trainer.max_steps=2", "optimizer.lr=3e-2", "optimizer.warmup=0"]
UNTESTED = "stages=[fit,validate]"
TOKENS = torch.arange(40, 80)[None]


def train(*overrides):
    return lcx.launch("lm/tiny", [*SHORT, "data.eval_tokens=64", UNTESTED, *overrides]).run_dir


def tune(name, *overrides):
    return train("model=pretrained", f"model.name={name}", *overrides)


@torch.no_grad()
def logits(model):
    return model(TOKENS, Context())


def edit_config(run, group, **changes):
    config = yaml.safe_load((run / "config.yaml").read_text())
    config[group] |= changes
    (run / "config.yaml").write_text(yaml.safe_dump(config))


@pytest.fixture(scope="module")
def runs(tmp_path_factory):
    """Runs that the tests only read, by their kind."""
    kinds = {
        "full": [],
        "lora": ["model.lora_rank=2"],
        "window": ["attention=window", "attention.positions=logn"],  # a size from the length, and weights of its own
    }
    top = tmp_path_factory.mktemp("runs")
    return {kind: tune("toy", *each, f"output_dir={top / kind}", "tracking.uri=none") for kind, each in kinds.items()}


@pytest.mark.parametrize(
    ("task", "kind"), [("icl", "lora"), ("icl", "window"), pytest.param("longqa", "full", marks=pytest.mark.slow)]
)
def test_a_task_runs_the_tuned_model_with_its_mixer_and_copies_no_weights(runs, task, kind):
    result = lcx.launch(f"{task}/tiny", [f"model.name={runs[kind]}", UNTESTED])
    ours = logits(lcx.load(result).module)
    torch.testing.assert_close(ours, logits(lcx.load(runs[kind]).module), rtol=0, atol=0)
    assert not any("network" in name for name in load(result.run_dir, "best")["state_dict"])
    assert result.source_hashes.keys() == {"model.name"}


def test_routing_takes_a_run_with_the_models_own_attention_and_no_other(runs):
    job = job_of("+experiment=routing/tiny", f"model.large={runs['lora']}")
    torch.testing.assert_close(logits(job.task.model.large), logits(lcx.load(runs["lora"]).module))
    assert job.source_hashes.keys() == {"model.large"}
    with pytest.raises(UserError, match=r"model\.small=.* not the model's own"):
        job_of("+experiment=routing/tiny", f"model.small={runs['window']}")


def test_another_mixer_is_taken_only_when_chosen_and_is_warned_of(cli, runs):
    chosen = ["+experiment=icl/tiny", f"model.name={runs['window']}"]
    assert config_of(*chosen, "attention.sinks=2").components["attention"].options["positions"] == "logn"
    outcome = cli("check", *chosen, "attention=dense")
    assert (outcome.status, "tuned with attention=window, and runs here with dense" in outcome.err) == (0, True)


def test_a_run_is_known_by_its_weights_wherever_it_lies(cli, runs):
    shutil.copytree(runs["lora"], "inner")
    outer = lcx.launch("longqa/tiny", ["model.name=inner", UNTESTED]).run_dir
    Path("inner").rename("moved")
    with pytest.raises(UserError, match=r"add model\.name=NEW_FOLDER"):
        lcx.load(outer)
    lcx.load(outer, {"model.name": "moved"})
    assert cli("resume", "moved", "trainer.max_steps=4", "optimizer.lr=1e-2").status == 0
    with pytest.raises(UserError, match="does not hold the files"):
        lcx.load(outer, {"model.name": "moved"})


def test_the_inner_runs_config_runs_no_code_without_consent(cli, runs, monkeypatch):
    inner = shutil.copytree(runs["window"], Path("inner"))
    chosen = ["check", "+experiment=icl/tiny", "model.name=inner"]
    Path("theirs.py").write_text("open('executed', 'w').close()\nclass Mixer: ...")
    monkeypatch.syspath_prepend(Path.cwd())
    for group, changes, told in [
        ("attention", {"_target_": "theirs.Mixer"}, "--config-dir"),
        ("attention", {"sinks": {"_target_": "theirs.Mixer"}}, "would execute that code"),
        ("attention", {"sinks": "${oc.env:HOME}"}, "interpolation"),
        ("model", {"trust_remote_code": True}, "if you trust the run"),
    ]:
        shutil.copy(runs["window"] / "config.yaml", inner)
        edit_config(inner, group, **changes)
        outcome = cli(*chosen)
        assert (outcome.status, told in outcome.err, Path("executed").exists()) == (2, True, False), outcome.err
    assert cli(*chosen, "--trust").status == 0

    config = yaml.safe_load((runs["window"] / "config.yaml").read_text())
    config["choices"]["attention"] = "hybrid"
    config["attention"] = {"pattern": ["dense"], "dense": {}, "dense._target_": "theirs.Mixer"}
    (inner / "config.yaml").write_text(yaml.safe_dump(config))
    outcome = cli(*chosen)
    assert (Path("executed").exists(), outcome.status, "with a dot" in outcome.err) == (False, 2, True), outcome.err


def test_a_run_that_cannot_stand_for_a_model_is_told_what_would_work(cli, runs):
    decoder = train()
    for experiment, run, told in [("icl", decoder, "task=longqa"), ("lm", runs["full"], "init_from")]:
        outcome = cli("check", f"+experiment={experiment}/tiny", "model=pretrained", f"model.name={run}")
        assert (outcome.status, told in outcome.err) == (2, True), outcome.err
    asked = job_of("+experiment=longqa/tiny", f"model.name={decoder}")
    torch.testing.assert_close(logits(asked.task.model), logits(lcx.load(decoder).module))


@pytest.mark.slow
def test_every_command_follows_a_moved_model_and_refuses_another(cli, saved):
    shutil.copytree(saved("llama"), "mine")
    run = tune("mine", "model.lora_rank=2")
    before = RunFolder(run).read_result()
    Path("mine").rename("moved")
    shutil.copytree("moved", "other")
    Path("other/chat_template.jinja").write_text("{{ messages }}")  # which no weight shows

    for command, *options in [
        ("predict", "--output=out.txt", "task.new_tokens=1"),
        ("export", "--output=out"),
        ("evaluate", "output_dir=again", "stages=[validate]"),
        ("resume", "checkpoint.every_n_steps=5"),
    ]:
        gone = cli(command, run, *options)
        assert (gone.status, "add model.name=NEW_FOLDER" in gone.err) == (2, True), gone.err
        for name in ("other", "toy"):
            refused = cli(command, run, *options, f"model.name={name}")
            assert (refused.status, "does not hold the files" in refused.err) == (2, True), refused.err
        followed = cli(command, run, *options, "model.name=moved")
        assert followed.status == 0, followed.err

    again = RunFolder("again").read_result()
    assert (scores(again), again.at_fit, again.source_hashes) == (scores(before), {}, before.source_hashes)
    assert lcx.load(run).config["model"]["name"] == str(Path("moved").absolute())


def test_an_adapter_follows_its_base_once_its_config_names_the_new_place(saved):
    shutil.copytree(saved("llama"), "base")
    get_peft_model(AutoModelForCausalLM.from_pretrained(Path("base").absolute()), LoraConfig()).save_pretrained("lora")
    run = tune("lora")
    Path("base").rename("moved")
    with pytest.raises(UserError, match="base_model_name_or_path"):
        lcx.load(run)
    file = Path("lora/adapter_config.json")
    new_place = {"base_model_name_or_path": str(Path("moved").absolute())}
    file.write_text(json.dumps(json.loads(file.read_text()) | new_place))
    assert lcx.load(run).module.source_hashes["name"] == RunFolder(run).read_result().source_hashes["model.name"]


@pytest.mark.slow
def test_an_embedder_can_be_followed_though_only_a_fit_reads_it(cli, saved):
    shutil.copytree(saved("llama"), "mine")
    run = lcx.launch("icl/tiny", ["task.embedder=mine", UNTESTED]).run_dir
    Path("mine").rename("moved")
    assert cli("evaluate", run, "stages=[validate]", "task.embedder=moved").status == 0
    assert "does not hold the files" in cli("evaluate", run, f"task.embedder={saved('qwen2')}").err
    assert "recorded no files" in cli("evaluate", run, "model.name=moved").err


@pytest.mark.slow
def test_resume_follows_a_policys_predictor(cli):
    for name, seed in (("mine", 0), ("other", 1)):
        lcx.launch("traces/tiny", [f"output_dir={name}", f"seed={seed}"])
    run = lcx.launch("longqa/tiny", ["memory=attention_predictor", "memory.predictor=mine", UNTESTED]).run_dir
    Path("mine").rename("moved")
    assert "has changed since" in cli("resume", run, "memory.predictor=other").err
    assert cli("resume", run, "memory.predictor=moved").status == 0


def test_weights_that_are_offloaded_are_not_passed_off_as_tuned(runs, monkeypatch):
    def offloading(*arguments):
        loaded = load_network(*arguments)
        loaded.network.lm_head.register_parameter("offloaded", torch.nn.Parameter(torch.empty(1, device="meta")))
        return loaded

    monkeypatch.setattr(pretrained, "load_network", offloading)
    with pytest.raises(UserError, match="offloads weights"):
        job_of("+experiment=icl/tiny", f"model.name={runs['full']}")


def test_a_run_needs_its_tokenizers_file_no_longer(cli):
    run = train(f"data.tokenizer={Path(save_tokenizer()).absolute()}")
    Path("tokenizer.json").unlink()
    assert cli("resume", run, "trainer.max_steps=3").status == 0
    assert cli("predict", run, "--output=out.txt", "task.new_tokens=1").status == 0
