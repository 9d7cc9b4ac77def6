"""From YAML files and overrides to a checked config. Importing this package imports no torch."""

import logging
import os

logging.getLogger("lcx").setLevel(logging.INFO)  # for the run's log; only warnings reach the terminal

# Hugging Face's libraries read these when they are imported, which importing any component may do.
os.environ["HF_HUB_DISABLE_TELEMETRY"] = "1"
os.environ.setdefault("HF_UPDATE_DOWNLOAD_COUNTS", "0")
os.environ.setdefault("DISABLE_SAFETENSORS_CONVERSION", "1")  # which would ask the Hub to convert an old model
