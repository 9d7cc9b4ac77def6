"""Refusing a run that would score a model as it was initialised."""

from lcx.core.errors import UserError
from lcx.core.protocols import FitsItself
from lcx.run.job import Job


def require_a_fit(job: Job) -> None:
    """A model with weights is trained by gradient, is fitted directly, starts from trained weights, or is frozen."""
    config = job.config
    model = job.task.model
    task_choice, model_choice = config.components["task"], config.components["model"]
    starts_trained = config.settings.init_from or "pretrained" in config.offers or model_choice.about.frozen
    if job.trains_by_gradient or starts_trained or job.task.can_fit_directly:
        return
    if not model.state_dict() and not isinstance(model, FitsItself):
        return
    if task_choice.about.frozen:
        remedy = f"task={task_choice.name} trains nothing, so add init_from=RUN_DIR."
    else:
        remedy = "Add `gradient` to the offers in its _about_. A forecaster may have a method fit(train, val) instead."
    raise UserError(
        f"Nothing would fit model={model_choice.name}, so it would be scored as it was initialised. {remedy} "
        "If it loads trained weights by itself, set `frozen: true` in its _about_."
    )
