"""Input past a limit is refused at once, and a failing disk loses nothing that was saved."""

import shutil
import tracemalloc
from contextlib import contextmanager
from pathlib import Path

import pytest
import yaml
from omegaconf import OmegaConf

import lcx
from lcx.config.hydra_files import resolved
from lcx.core.bounded_yaml import DEEPEST, MOST_BYTES, require_bounded
from lcx.core.files import atomically
from lcx.records.folder import RunFolder
from tests.helpers import TINY, assert_same_weights

CHAIN = "a0: &a0 [x]\n" + "".join(f"a{n + 1}: &a{n + 1} [*a{n}]\n" for n in range(100))
BOMBS = {
    "aliases": ("a0: &a0 [x]\n" + "".join(f"a{n + 1}: &a{n + 1} [{f'*a{n},' * 9}]\n" for n in range(12)), "values"),
    "merges": (
        "a0: &a0 {x: 1}\n" + "".join(f"a{n + 1}: &a{n + 1} {{<<: [{f'*a{n},' * 9}]}}\n" for n in range(12)),
        "values",
    ),
    "long text": (f"a: &a {'x' * 10**6}\nb: [{'*a,' * 5000}]", "values"),
    "a loop": ("a: &a [*a]", "values"),
    "nesting": ("a: " + "[" * 500, "levels"),
    "nested aliases": (CHAIN, "levels"),
    "size": ("#" * (MOST_BYTES + 1), "MB"),
}
PLACES = {
    "mine/experiment/bomb.yaml": ["--config-dir", "mine", "+experiment=bomb"],
    "mine/model/_included.yaml": ["--config-dir", "mine", "model=includes"],
    "saved.yaml": ["+experiment=saved.yaml"],
    "sweep.yaml": ["sweep", "sweep.yaml"],
    "run/config.yaml": ["resume", "run", "trainer.max_epochs=9"],
}
STORED = Path(__file__).parent / "run/format_1/ltsf"


@pytest.mark.parametrize("bomb", BOMBS)
def test_a_yaml_bomb_is_refused_in_little_memory(bomb):
    text, limit = BOMBS[bomb]
    Path("bomb.yaml").write_text(text)
    tracemalloc.start()
    with pytest.raises(lcx.UserError, match=f"the limit of [\\d,]+ {limit}"):
        require_bounded(Path("bomb.yaml"))
    assert tracemalloc.get_traced_memory()[1] < 5 * 10**6
    tracemalloc.stop()


@pytest.mark.parametrize("place", PLACES)
@pytest.mark.parametrize("text", [CHAIN, "a: " + "[" * 1000 + "]" * 1000], ids=["aliases", "brackets"])
def test_every_yaml_file_is_held_to_the_limits(cli, place, text):
    shutil.copytree(STORED, "run")
    write("mine/model/includes.yaml", "defaults: [_included]")
    write(place, text)
    outcome = cli(*PLACES[place])
    assert outcome.status == 2
    assert f"{place} is nested deeper" in outcome.err or "maximum" in outcome.err, outcome.err


def write(path, text):
    Path(path).parent.mkdir(parents=True, exist_ok=True)
    Path(path).write_text(text)


def tenfold(prefix="", first="xxxxxxxxxx", form="{}"):
    """Nine keys, each of which refers ten times to the one before it."""
    repeated = {f"a{n + 1}": form.format(f"${{{prefix}a{n}}}") for n in range(9)}
    return {"a0": first} | {key: text * 10 for key, text in repeated.items()}


REFERENCES = {
    "text": tenfold(),
    "last first": dict(reversed(tenfold().items())),
    "relative": tenfold("."),
    "through a resolver": tenfold("oc.select:"),
    "lists": {"a0": [1]} | {f"a{n + 1}": [f"${{a{n}}}"] * 10 for n in range(9)},
    "a long text": {"a0": "x" * 10**6, "a1": "${a0}" * 150},
    "a long chain": {f"a{n}": f"${{a{n + 1}}}" for n in range(150)} | {"a150": 1},
    "nesting": {"a": "${" * 400 + "b" + "}" * 400},
    "many": {"a": ["${seed}"] * 5000},
    "YAML within": {"a": "${oc.create:'a: &a [*a]'}"},
}


@pytest.mark.parametrize("kind", REFERENCES)
def test_references_past_a_limit_are_refused_in_little_memory(kind):
    tracemalloc.start()
    with pytest.raises(lcx.UserError, match=r"the limit of|does not allow"):
        resolved({"seed": 0} | REFERENCES[kind])
    assert tracemalloc.get_traced_memory()[1] < 20 * 10**6
    tracemalloc.stop()


@pytest.mark.parametrize("place", ["experiment", "component", "overridden component", "overrides", "sweep"])
def test_references_are_held_to_the_limits_wherever_they_stand(cli, place):
    head = "# @package _global_\n"
    write("mine/experiment/bomb.yaml", head + yaml.safe_dump(tenfold()))
    write("mine/model/bomb.yaml", yaml.safe_dump(tenfold("model.")))
    write("mine/experiment/over.yaml", head + "defaults: [override /model: bomb]\nmodel: {a9: 1}")
    added = {f"+{key}": text for key, text in tenfold().items()}
    sweep = {"experiment": "ltsf/tiny", "objective": {"val/mse": "minimize"}, "trials": 1, "overrides": added}
    write("sweep.yaml", yaml.safe_dump(sweep | {"space": {"model.dim": [8, 16]}}))
    arguments = {
        "experiment": ["+experiment=bomb"],
        "component": ["model=bomb"],
        "overridden component": ["+experiment=over"],
        "overrides": [f"{key}={text}" for key, text in added.items()],
        "sweep": ["sweep", "sweep.yaml", "--check"],
    }
    outcome = cli(*arguments[place], "--config-dir", "mine")
    assert (outcome.status, "limit of 100,000 characters" in outcome.err) == (2, True), outcome.err


def test_references_within_the_limits_mean_what_omegaconf_says():
    tree = {
        "a": {"x": 1.5, "y": "${.x}", "z": ["${..y}", "${b}-${a.x}", {"k": "${a.z.0}"}]},
        "b": "${oc.env:NOT_SET_ANYWHERE,none}",
        "c": "${a}",
        "d": "${c.z.1} and ${a.${name}}",
        "name": "y",
        "escaped": r"\${a} ${name}",
        "again": "${escaped}",
        "fallback": "${oc.select:nowhere,${c.y}}",
        "unset": "???",
    }
    assert resolved(tree) == OmegaConf.to_container(OmegaConf.create(tree), resolve=True)


def test_each_reference_is_resolved_once():
    calls = []
    OmegaConf.register_new_resolver("counted", lambda: calls.append(1) or "", replace=True)
    assert set(resolved(tenfold(first="${counted:}")).values()) == {""}
    assert len(calls) == 1


@pytest.mark.parametrize("tree", [{"a": "${b}", "b": "${a}"}, {"a": {"b": "${a}"}}])
def test_a_reference_to_itself_is_refused(tree):
    with pytest.raises(lcx.UserError, match=r"Recursive|parent node"):
        resolved(tree)


def test_a_file_that_includes_itself_is_refused(cli):
    write("mine/model/loop.yaml", "defaults: [loop]")
    assert cli("--config-dir", "mine", "model=loop").status == 2


def test_a_file_in_a_legacy_encoding_is_held_to_the_limits():
    Path("bomb.yaml").write_text(f"é: 1\n{CHAIN}", encoding="cp1252")
    with pytest.raises(lcx.UserError, match="nested deeper"):
        require_bounded(Path("bomb.yaml"))


def test_aliases_and_nesting_within_the_limits_pass():
    Path("usual.yaml").write_text("a: &a {x: [1, 2]}\nb: {<<: *a}\nc: " + "[" * (DEEPEST - 1) + "]" * (DEEPEST - 1))
    assert require_bounded(Path("usual.yaml")) is None


HUGE = "range(0,1000000000)"
OVERRIDES = {
    "[" * 5000: "levels",
    "1," * 10**5 + "1": "characters",
    **dict.fromkeys([HUGE, f"shuffle({HUGE})", f"sort({HUGE},reverse=true)", f"float(shuffle({HUGE}))"], "10,000 jobs"),
    **dict.fromkeys([f"tag(a,shuffle(sweep={HUGE}))", "shuffle(range(0,inf))", "range(0,1,1e-300)"], "10,000 jobs"),
    **dict.fromkeys(["range(0,5,0)", "range(0,5,0.0)", "range(0,nan)", "interval(0,1)"], "lists no values"),
    f"[{HUGE}]": "within a list",
    f"1,shuffle({HUGE})": "within a list",
    f"str({HUGE})": "Cannot read",
    "9" * 5000: "seed=",
}


@pytest.mark.parametrize("value", OVERRIDES, ids=lambda value: value[:40])
def test_an_override_past_a_limit_is_refused_in_little_memory(cli, value):
    tracemalloc.start()
    grid, single = cli("-m", TINY, f"seed={value}"), cli(TINY, f"seed={value}")
    peak = tracemalloc.get_traced_memory()[1]
    tracemalloc.stop()
    assert (grid.status, single.status, OVERRIDES[value] in grid.err) == (2, 2, True), grid.err
    assert peak < 20 * 10**6


@pytest.mark.skipif(not Path("/dev/full").exists(), reason="needs a device that is always full")
def test_a_full_disk_is_named_and_the_run_goes_on_from_what_was_saved(cli, monkeypatch):
    @contextmanager
    def last_on_a_full_disk(path):
        with atomically(path) as draft:
            if path.name == "last.ckpt":
                draft.symlink_to("/dev/full")
            yield draft

    longer = "trainer.max_epochs=4"
    for name in ("run", "unbroken"):
        shutil.copytree(STORED, name)
    with monkeypatch.context() as patch:
        patch.setattr("lcx.core.tensor_files.atomically", last_on_a_full_disk)
        patch.setattr("lcx.run.logs._LogFile._open", lambda _: Path("/dev/full").open("a"))  # noqa: SIM115
        outcome = cli("resume", "run", longer, "tracking.uri=none")
    assert (outcome.status, "Traceback" in outcome.err) == (1, False)
    assert f"No space left on device: '{RunFolder('run').last}'" in outcome.err
    assert RunFolder("run").last.read_bytes() == RunFolder(STORED).last.read_bytes()
    assert cli("resume", "run").status == cli("resume", "unbroken", longer, "tracking.uri=none").status == 0
    assert_same_weights(Path("run"), Path("unbroken"))


def test_a_truncated_checkpoint_is_named_and_the_other_one_still_serves(cli):
    folder = RunFolder(shutil.copytree(STORED, "run"))
    folder.last.write_bytes(folder.last.read_bytes()[:-100])
    before = {path: path.read_bytes() for path in folder.path.rglob("[!.]*.*")}
    outcome = cli("resume", "run", "trainer.max_epochs=4")
    assert (outcome.status, "last.ckpt is damaged" in outcome.err, "init_from=" in outcome.err) == (2, True, True)
    assert before == {path: path.read_bytes() for path in before}
    assert (
        cli(
            TINY,
            "init_from=run",
            f"attention={folder.read_config()['choices']['attention']}",
            "trainer.max_steps=1",
            "stages=[fit,validate]",
        ).status
        == 0
    )
