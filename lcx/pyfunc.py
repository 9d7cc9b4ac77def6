"""The loader of the MLflow models that runs log. Stored models name this module, so it must keep its name."""

from typing import Any

import pandas as pd
from mlflow.exceptions import MlflowException

import lcx
from lcx.core.errors import UserError
from lcx.run.trained import TrainedModel


class PyfuncModel:
    """A run's model behind MLflow's `predict`.

    Args:
        model: What `lcx.load` returned.
    """

    def __init__(self, model: TrainedModel) -> None:
        self.model = model

    def predict(self, inputs: Any) -> Any:
        """What `TrainedModel.predict` returns. A table may also come as JSON in pandas' "split" layout."""
        if isinstance(inputs, dict) and inputs.keys() - {"index"} == {"columns", "data"}:
            inputs = pd.DataFrame(**inputs)
        try:
            return self.model.predict(inputs)
        except UserError as error:  # MLflow's server would answer any other kind with a traceback
            raise MlflowException.invalid_parameter_value(str(error)) from error

    def get_raw_model(self) -> TrainedModel:
        """The model as `lcx.load` gives it."""
        return self.model


def _load_pyfunc(run_dir: str, model_config: dict[str, Any]) -> PyfuncModel:
    """MLflow calls this with the model's copy of the run, and the arguments of `lcx.load`."""
    try:
        return PyfuncModel(lcx.load(run_dir, **model_config))
    except UserError as error:
        error.add_note('With MLflow, model_config takes the arguments of lcx.load, as in {"config_dirs": [DIR]}.')
        raise
