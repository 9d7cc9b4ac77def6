"""What a run's record says of its device."""

from collections.abc import Mapping

import torch

from lcx.run.job import Job


def describe_hardware(job: Job, device: torch.device, earlier: Mapping[str, str]) -> dict[str, str]:
    """The device and how it computes, after whatever an `earlier` part of the run had that was different."""
    arithmetic = job.builder.arithmetic(device)
    facts: dict[str, str] = {"device": torch.cuda.get_device_name(device) if device.type == "cuda" else "cpu"}
    if dtypes := {str(each.dtype).removeprefix("torch.") for each in job.task.parameters()}:
        facts["weights"] = " and ".join(sorted(dtypes))
    is_plain = job.config.is_plain_lightning
    if "fit" in job.config.settings.stages and (job.trains_by_gradient or is_plain):
        facts["training"] = arithmetic.training
        if not is_plain:
            facts["optimizer"] = "fused" if job.builder.fuses_optimizer(job.task) else "unfused"
    facts["scoring"] = arithmetic.scoring
    for name, before in earlier.items():
        now = facts.get(name)
        facts[name] = before if now in (None, before.rpartition(", then ")[2]) else f"{before}, then {now}"
    return facts
