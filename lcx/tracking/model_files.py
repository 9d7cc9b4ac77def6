"""The files of a run's MLflow model, which `lcx.pyfunc` loads.

They are written here and not by `mlflow.pyfunc.save_model`, which would load the model again to try it.
"""

import json
from pathlib import Path
from typing import Any

import yaml

from lcx.config.overrides import Tree
from lcx.records.folder import Result, RunFolder, read_stored_json
from lcx.tracking.requirements import python_version, requirements

LOADER = "lcx.pyfunc"
RUN = "run"
"""The model's folder for the parts of the run that `lcx.load` reads."""
LOAD_OPTIONS: dict[str, Any] = {"overrides": [], "device": None, "trust": False, "config_dirs": []}
"""The keys that MLflow lets `model_config` set."""
ANYTHING = [{"type": "any", "required": True}]


def write_model_files(destination: Path, folder: RunFolder, result: Result, model_id: str, run_id: str) -> None:
    """Write all of a model but its weights.

    Args:
        destination: An empty folder.
        folder: The run.
        result: The run's result.
        model_id: The logged model's id in the store.
        run_id: The run's id in the store.
    """
    from mlflow.models import Model, ModelSignature

    config = folder.read_config()
    saved = read_stored_json(folder.signature_file) if folder.signature_file.is_file() else {}
    _write_run(RunFolder(destination / RUN), config, result)
    python = python_version(result.versions)
    _write_environment(destination, python, requirements(config, result.versions))
    model = Model(
        artifact_path=f"models:/{model_id}",  # which stays true if the store moves
        run_id=run_id,
        model_id=model_id,
        model_uuid=model_id,
        model_size_bytes=folder.best.stat().st_size,
        signature=ModelSignature.from_dict(
            {key: json.dumps(saved.get(key) or ANYTHING) for key in ("inputs", "outputs")}
        ),
        saved_input_example_info=_write_example(destination, saved) if "example" in saved else None,
    )
    environment = {"conda": "conda.yaml", "virtualenv": "python_env.yaml"}
    flavor = {"loader_module": LOADER, "data": RUN, "config": LOAD_OPTIONS, "env": environment}
    model.add_flavor("python_function", python_version=python, **flavor)
    # This tells MLflow that the model checks its own input. Otherwise it would drop the columns that the example
    # lacks, and refuse an index of times, a time zone, or integers where the example has floats.
    _write_yaml(destination / "MLmodel", model.to_dict() | {"is_signature_from_type_hint": True})


def _write_run(copy: RunFolder, config: Tree, result: Result) -> None:
    copy.best.parent.mkdir(parents=True)
    _write_yaml(copy.config_file, config | {"output_dir": None, "tracking": config["tracking"] | {"uri": None}})
    copy.write_result(result)


def _write_environment(destination: Path, python: str, lines: list[str]) -> None:
    (destination / "requirements.txt").write_text("".join(f"{line}\n" for line in lines), encoding="utf-8")
    virtualenv = {"python": python, "build_dependencies": ["pip"], "dependencies": ["-r requirements.txt"]}
    _write_yaml(destination / "python_env.yaml", virtualenv)
    conda = {"name": "lcx", "channels": ["conda-forge"], "dependencies": [f"python={python}", "pip", {"pip": lines}]}
    _write_yaml(destination / "conda.yaml", conda)


def _write_example(destination: Path, saved: dict[str, Any]) -> dict[str, str]:
    """Write the example as MLflow loads it and as its server takes it. Returns the entry for the MLmodel file."""
    example = saved["example"]
    entry = {
        "type": saved["example_type"],
        "artifact_path": "input_example.json",
        "serving_input_path": "serving_input_example.json",
    }
    (destination / entry["artifact_path"]).write_text(json.dumps(example))
    if entry["type"] == "dataframe":
        entry["pandas_orient"] = "split"
        example = [dict(zip(example["columns"], row, strict=True)) for row in example["data"]]
    (destination / entry["serving_input_path"]).write_text(json.dumps({"inputs": example}))
    return entry


def _write_yaml(path: Path, content: dict[str, Any]) -> None:
    path.write_text(yaml.safe_dump(content, sort_keys=False, allow_unicode=True), encoding="utf-8")
