"""One run: compose, check, build, fit, score, record. Hydra, OmegaConf and MLflow go no lower than this."""

import logging
import os

logging.getLogger("lcx").setLevel(logging.INFO)  # for the run's log; only warnings reach the terminal

# MLflow reads these when it is imported, and the UI's process inherits them.
os.environ["MLFLOW_DISABLE_TELEMETRY"] = "true"
os.environ.setdefault("MLFLOW_DISABLE_AGENT_HINT", "true")
os.environ.setdefault("MLFLOW_SUPPRESS_PRINTING_URL_TO_STDOUT", "true")
# Its own defaults would wait four minutes for a server that has gone.
os.environ.setdefault("MLFLOW_HTTP_REQUEST_MAX_RETRIES", "1")
os.environ.setdefault("MLFLOW_HTTP_REQUEST_TIMEOUT", "15")

# Hugging Face's libraries read these when they are imported, as Lightning may do before any model is chosen.
os.environ["HF_HUB_DISABLE_TELEMETRY"] = "1"
os.environ.setdefault("HF_UPDATE_DOWNLOAD_COUNTS", "0")
os.environ.setdefault("DISABLE_SAFETENSORS_CONVERSION", "1")  # which would ask the Hub to convert an old model
