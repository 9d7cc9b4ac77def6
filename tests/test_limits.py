"""Input past a limit is refused at once, and a failing disk loses nothing that was saved."""

import shutil
import tracemalloc
from pathlib import Path

import pytest

import lcx
from lcx.core.bounded_yaml import DEEPEST, MOST_BYTES, require_bounded
from lcx.run.folder import RunFolder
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
    "mine/model/_included.yaml": ["--config-dir", "mine", TINY],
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
def test_every_yaml_file_is_held_to_the_limits(cli, place):
    shutil.copytree(STORED, "run")
    Path(place).parent.mkdir(parents=True, exist_ok=True)
    Path(place).write_text(CHAIN)
    outcome = cli(*PLACES[place])
    assert (outcome.status, f"{place} is nested deeper" in outcome.err) == (2, True), outcome.err


def test_aliases_and_nesting_within_the_limits_pass():
    Path("usual.yaml").write_text("a: &a {x: [1, 2]}\nb: {<<: *a}\nc: " + "[" * (DEEPEST - 1) + "]" * (DEEPEST - 1))
    assert require_bounded(Path("usual.yaml")) is None


@pytest.mark.parametrize(
    ("arguments", "told"),
    [([TINY, "seed=" + "[" * 5000], "levels"), (["-m", TINY, "seed=range(0,1000000000000)"], "at most 10,000 jobs")],
    ids=["nesting", "grid"],
)
def test_an_override_past_a_limit_is_refused(cli, arguments, told):
    outcome = cli(*arguments)
    assert (outcome.status, told in outcome.err) == (2, True)


@pytest.mark.skipif(not Path("/dev/full").exists(), reason="needs a device that is always full")
def test_a_full_disk_is_named_and_the_run_goes_on_from_what_was_saved(cli):
    longer = "trainer.max_epochs=4"
    for name in ("run", "unbroken"):
        shutil.copytree(STORED, name)
    for file in ("checkpoints/.last.partial.ckpt", "run.log"):
        Path("run", file).symlink_to("/dev/full")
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
