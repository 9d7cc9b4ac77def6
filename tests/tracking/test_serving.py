"""`mlflow models serve` on a model that a tracking server holds. Both listen on loopback."""

import json
import shutil
from urllib.error import HTTPError
from urllib.request import Request, urlopen

import mlflow
import pandas as pd
import pytest

import lcx
from tests.helpers import free_ports, hourly, serving

pytestmark = pytest.mark.slow


def post(port, body, content_type):
    request = Request(f"http://127.0.0.1:{port}/invocations", body, {"Content-Type": content_type})
    with urlopen(request) as response:
        return pd.DataFrame(json.load(response)["predictions"])


def test_a_registered_model_is_served_with_the_numbers_of_lcx_load(monkeypatch):
    store_port, port = free_ports(2)
    monkeypatch.setenv("MLFLOW_TRACKING_URI", f"http://127.0.0.1:{store_port}")
    store = ["mlflow", "server", "--backend-store-uri", "sqlite:///server.db", "--host", "127.0.0.1", "--workers", "1"]
    serve = ["mlflow", "models", "serve", "-m", "models:/load/1", "--env-manager", "local", "--host", "127.0.0.1"]
    table = hourly()
    with serving(store, store_port):
        result = lcx.launch("ltsf/tiny", ["model=dlinear"], data=table)
        expected = lcx.load(result).predict(table)
        shutil.rmtree(result.run_dir)
        mlflow.register_model(f"runs:/{result.run_id}/model", "load")
        with serving(serve, port):
            rows = table.assign(time=table.time.map(pd.Timestamp.isoformat)).to_dict("records")
            bodies = {
                "application/json": json.dumps({"inputs": rows}).encode(),
                "application/vnd.apache.parquet": table.set_index("time").to_parquet(),
            }
            for content_type, body in bodies.items():
                served = post(port, body, content_type).astype({"time": expected.time.dtype})
                pd.testing.assert_frame_equal(served, expected, check_exact=True)
            with pytest.raises(HTTPError) as refusal:
                post(port, table.drop(columns="price").to_csv(index=False).encode(), "text/csv")
            with refusal.value as response:
                assert (response.code, "price" in json.load(response)["message"]) == (400, True)
