"""Several nodes, all on this machine's loopback: under torchrun, and under a Slurm of the test's own."""

import getpass
import json
import shutil
import socket
import subprocess
import sys
import tempfile
from contextlib import ExitStack
from pathlib import Path

import pytest

import lcx
from lcx.config.overrides import quoted
from lcx.records.folder import RunFolder
from lcx.tracking.store import TrackingStore
from tests.helpers import assert_same_weights, free_ports, scores, wait_until

pytestmark = pytest.mark.slow

RUN = ["model.dropout=0", "model.heads=4", "trainer.accelerator=cpu"]
SLURM = ["launcher=slurm", "launcher.cpus_per_device=1", "launcher.time=00:10:00", "trainer.accelerator=cpu"]
CONFIG = """
ClusterName=lcx
SlurmctldHost={host}(127.0.0.1)
SlurmctldPort={ports[0]}
SlurmUser={user}
SlurmdUser={user}
AuthInfo=socket={folder}/munge.socket
CommunicationParameters=NoCtldInAddrAny,NoInAddrAny
StateSaveLocation={folder}
SlurmctldPidFile={folder}/controller.pid
SlurmdPidFile={folder}/%n.pid
SlurmdSpoolDir={folder}/%n
ProctrackType=proctrack/linuxproc
SelectType=select/cons_tres
SelectTypeParameters=CR_CPU
SlurmdParameters=config_overrides
SchedulerParameters=sched_interval=1,batch_sched_delay=0
NodeName=127.0.0.1 NodeHostname={host} NodeAddr=127.0.0.1 Port={ports[1]} CPUs=2
NodeName=127.0.0.2 NodeHostname={host} NodeAddr=127.0.0.1 Port={ports[2]} CPUs=2
PreemptType=preempt/partition_prio
PreemptMode=REQUEUE
PartitionName=all Nodes=ALL Default=YES
PartitionName=grace Nodes=ALL GraceTime=300
PartitionName=cancel Nodes=ALL PreemptMode=CANCEL
PartitionName=urgent Nodes=ALL PriorityTier=2
"""


def ask(*command):
    return subprocess.run(command, capture_output=True, text=True).stdout


@pytest.fixture(autouse=True)
def _on_loopback(monkeypatch):
    monkeypatch.setenv("GLOO_SOCKET_IFNAME", "lo")


@pytest.fixture(scope="module")
def slurm():
    if not all(map(shutil.which, ("slurmctld", "slurmd", "munged"))):
        pytest.skip("needs Slurm and MUNGE: apt install slurm-wlm")
    with ExitStack() as stack:
        folder = Path(stack.enter_context(tempfile.TemporaryDirectory()))  # a socket's path has to be short
        host = socket.gethostname().partition(".")[0]
        config = CONFIG.format(host=host, user=getpass.getuser(), folder=folder, ports=free_ports(3))
        (folder / "slurm.conf").write_text(config)
        stack.enter_context(pytest.MonkeyPatch.context()).setenv("SLURM_CONF", str(folder / "slurm.conf"))

        def serve(*command):
            stack.callback(stack.enter_context(subprocess.Popen(command)).terminate)

        folder.chmod(0o755)
        subprocess.run(["mungekey", f"--keyfile={folder}/munge.key"], check=True)
        files = [f"--{name}-file={folder}/munge.{name}" for name in ("key", "pid", "seed")]
        serve("munged", "--foreground", f"--socket={folder}/munge.socket", *files)
        wait_until((folder / "munge.socket").exists, 30)
        serve("slurmctld", "-D")
        for node in ("127.0.0.1", "127.0.0.2"):
            serve("slurmd", "-D", "-N", node)
        wait_until(lambda: ask("sinfo", "--noheader", "--format=%D %T").split() == ["2", "idle"], 60)
        yield
        ask("scancel", "--me")
        wait_until(lambda: not ask("squeue", "--noheader"))


@pytest.mark.parametrize("processes_a_node", [1, 2])
def test_two_torchrun_nodes_train_as_one_process_does(processes_a_node):
    torchrun = [sys.executable, "-m", "torch.distributed.run", "--nnodes=2", f"--nproc-per-node={processes_a_node}"]
    torchrun += ["--master-addr=127.0.0.1", f"--master-port={free_ports(1)[0]}"]
    run = [
        "+experiment=lm/tiny",
        *RUN,
        "parallel=startrail",
        "trainer.num_nodes=2",
        "trainer.devices=2",
        "output_dir=out",
    ]
    nodes = [subprocess.Popen([*torchrun, f"--node-rank={node}", "-m", "lcx", *run]) for node in range(2)]
    assert [node.wait(400) for node in nodes] == [0, 0]
    assert scores(RunFolder("out").read_result()) == pytest.approx(scores(lcx.launch("lm/tiny", RUN)), rel=1e-4)


def test_a_job_on_two_nodes_is_entered_in_the_store_from_outside(slurm, cli, store_uri):
    outcome = cli("+experiment=lm/tiny", *RUN, *SLURM, "parallel=ring", "trainer.num_nodes=2", "output_dir=out")
    assert outcome.status == 0, outcome.err
    result = RunFolder("out").read_result()
    assert scores(result) == pytest.approx(scores(lcx.launch("lm/tiny", RUN)), rel=1e-4)
    assert TrackingStore(store_uri).find("lm/tiny", result.run_id, anywhere=False).data.metrics["cost/hops"] > 0


def test_what_a_job_has_run_is_resumed_and_evaluated_into_the_same_store(slurm, cli, store_uri):
    assert cli("+experiment=lm/tiny", *RUN, *SLURM, "stages=[fit,validate]", "output_dir=out").status == 0
    assert cli("resume", "out", "stages=[fit,validate,test]", *SLURM).status == 0
    assert cli("evaluate", "out", "output_dir=again").status == 0
    for folder in ("out", "again"):
        stored = TrackingStore(store_uri).find("lm/tiny", RunFolder(folder).read_result().run_id, anywhere=False)
        assert "test/loss" in stored.data.metrics


def test_a_queued_jobs_config_is_not_replaced(slurm, cli):
    held = ["+experiment=lm/tiny", *SLURM, "+launcher.sbatch.hold=true", "launcher.wait=false", "output_dir=out"]
    assert [cli(*held, f"seed={seed}").status for seed in (0, 0, 1)] == [0, 0, 2]
    ask("scancel", "--me")
    wait_until(lambda: not ask("squeue", "--noheader"))


def test_a_grid_is_a_job_a_run_and_a_failed_one_is_named(slurm, cli):
    outcome = cli("-m", "+experiment=lm/tiny", *SLURM, "optimizer.lr=0.01,1e30", "output_dir=grid")
    results = [RunFolder(path.parent).read_result() for path in sorted(Path("grid").rglob("result.json"))]
    assert (outcome.status, [each.status for each in results]) == (1, ["finished", "failed"])
    assert "diverged" in outcome.err


def test_a_sweeps_workers_are_jobs_that_share_its_budget(slurm, cli):
    Path("sweep.yaml").write_text(
        "{experiment: lm/tiny, objective: {val/loss: minimize}, trials: 4, space: {model.dropout: {low: 0, high: 0.3}}}"
    )
    outcome = cli("sweep", "sweep.yaml", "--dir=out", "--workers=2", *SLURM)
    assert (outcome.status, outcome.out.count("Slurm job")) == (0, 2), outcome.err
    assert [trial["state"] for trial in json.loads(Path("out/sweep.json").read_text())["trials"]] == ["COMPLETE"] * 4


@pytest.mark.parametrize("cut", ["scontrol requeue", "scancel --signal=USR2"], ids=["preempted", "out of time"])
def test_a_job_that_is_cut_short_is_requeued_and_ends_as_an_unbroken_run(slurm, cli, cut):
    """Slurm's own notice of the time limit is that signal, up to a minute early."""
    run = ["trainer.max_epochs=null", "trainer.max_steps=700", "trainer.limit_train_batches=50"]
    assert cli("+experiment=lm/tiny", *run, *SLURM, "launcher.wait=false", "output_dir=out").status == 0
    job = ask("squeue", "--noheader", "--format=%i").strip()
    wait_until(RunFolder("out").last.exists)
    subprocess.run([*cut.split(), job], check=True)
    wait_until(lambda: ask("squeue", "--noheader", "--format=%T").strip() == "PENDING")
    assert RunFolder("out").read_result().status == "killed"
    subprocess.run(["scontrol", "update", f"jobid={job}", "starttime=now"], check=True)  # or it waits two minutes
    wait_until(lambda: not ask("squeue", "--noheader"), 400)
    assert RunFolder("out").read_result().status == "finished"
    assert_same_weights(Path("out"), lcx.launch("lm/tiny", run).run_dir)


@pytest.mark.parametrize(
    ("partition", "nodes", "state"),
    [("all", 1, "PENDING"), ("grace", 1, "PENDING"), ("grace", 2, "PENDING"), ("cancel", 1, "PREEMPTED")],
)
def test_a_preempted_job_is_requeued_unless_the_cluster_cancels_it(slurm, cli, partition, nodes, state):
    """A job that merely ends during its grace time would count as failed, and would not run again."""
    run = ["trainer.max_epochs=null", "trainer.max_steps=100000", "trainer.limit_train_batches=50"]
    launcher = [*SLURM, f"launcher.partition={partition}", "launcher.wait=false"]
    launcher += ["parallel=ddp", "trainer.num_nodes=2"] if nodes == 2 else []
    assert cli("+experiment=lm/tiny", *run, *launcher, "output_dir=out").status == 0
    job = ask("squeue", "--noheader", "--format=%i").strip()
    wait_until(RunFolder("out").last.exists)
    subprocess.run(["sbatch", "--partition=urgent", "--nodes=2", "--exclusive", "--wrap=true"], check=True)
    wait_until(lambda: not ask("squeue", "--noheader", "--partition=urgent"))
    found = ask("squeue", f"--jobs={job}", "--states=all", "--noheader", "--Format=State,PreemptTime").split()
    ask("scancel", "--me")
    assert (found[0], RunFolder("out").read_result().status) == (state, "killed")
    assert state != "PENDING" or found[1] == "N/A"  # or a later failure would pass for a preemption


def test_odd_text_in_paths_and_options_stays_text(slurm, cli, monkeypatch):
    odd = """it's "a" $(touch ran) `touch ran` #1, ü; ${seed}"""
    Path(odd, "mine 50%j").mkdir(parents=True)
    monkeypatch.chdir(odd)
    options = [f"+launcher.sbatch.comment={quoted(odd.replace('${', '{'))}", "+launcher.sbatch.hold=true"]
    options += ["launcher.wait=false", "--config-dir=mine 50%j", "output_dir=1.10"]
    assert cli("+experiment=lm/tiny", *SLURM, *options).status == 0
    assert ask("squeue", "--noheader", "--format=%k").strip() == odd.replace("${", "{")
    job = ask("squeue", "--noheader", "--format=%i").strip()
    subprocess.run(["scontrol", "release", job], check=True)
    wait_until(lambda: not ask("squeue", "--noheader"), 400)
    assert RunFolder("1.10").read_result().status == "finished"
    assert Path(f"1.10/slurm/{job}_0_log.out").read_text()
    assert [path.name for path in Path("..").iterdir()] == [odd]
    assert {path.name for path in Path().iterdir()} == {"1.10", "mine 50%j"}


def test_a_cancelled_job_saves_and_is_not_requeued(slurm, cli):
    """Preemption under PreemptMode=CANCEL sends the same signals."""
    run = ["trainer.max_epochs=null", "trainer.max_steps=100000", "trainer.limit_train_batches=50"]
    assert cli("+experiment=lm/tiny", *run, *SLURM, "launcher.wait=false", "output_dir=out").status == 0
    wait_until(RunFolder("out").last.exists)
    ask("scancel", "--me")
    wait_until(lambda: not ask("squeue", "--noheader"))
    assert RunFolder("out").read_result().status == "killed"
