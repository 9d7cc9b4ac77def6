import hashlib
import threading
from dataclasses import replace
from functools import partial
from http.server import HTTPServer, SimpleHTTPRequestHandler
from pathlib import Path

import pytest

from lcx import UserError
from lcx.data.download import Excerpt, PublicFile

CONTENT = b"time,value\n"


@pytest.fixture
def public(tmp_path, monkeypatch):
    monkeypatch.setattr("pooch.os_cache", lambda name: tmp_path / "cache")
    monkeypatch.delenv("LCX_DATA_DIR", raising=False)
    Path("served.csv").write_bytes(CONTENT)
    with HTTPServer(("127.0.0.1", 0), partial(SimpleHTTPRequestHandler, directory=tmp_path)) as server:
        threading.Thread(target=server.serve_forever, args=[0.01], daemon=True).start()
        yield PublicFile(
            "set/a.csv", f"http://127.0.0.1:{server.server_port}/served.csv", hashlib.sha256(CONTENT).hexdigest()
        )
        server.shutdown()


def test_a_download_is_cached(public):
    first = public.fetch()
    Path("served.csv").unlink()
    assert public.fetch() == first
    assert first.read_bytes() == CONTENT


@pytest.mark.parametrize("damage", [Path.unlink, lambda path: path.write_bytes(CONTENT[:4])])
def test_a_bad_download_is_explained_and_not_kept(public, damage):
    damage(Path("served.csv"))
    with pytest.raises(UserError, match=r"save it as DIR/set/a\.csv"):
        public.fetch()
    assert not list(Path("cache").rglob("*.csv"))


def test_an_excerpt_is_cut_from_the_download(public):
    Path("served.csv").write_bytes(whole := b"licence\r\none\r\ntwo\r\nadvert")
    excerpt = Excerpt(2, 3, hashlib.sha256(whole).hexdigest())
    assert replace(public, excerpt=excerpt).fetch().read_bytes() == b"one\r\ntwo\r\n"


def test_the_data_folder_comes_first_and_is_checked(public, monkeypatch):
    monkeypatch.setenv("LCX_DATA_DIR", "mine")
    local = Path("mine/set/a.csv")
    local.parent.mkdir(parents=True)
    local.write_bytes(CONTENT)
    assert public.fetch() == local
    local.write_bytes(CONTENT + b"edited")
    with pytest.raises(UserError, match="SHA-256 differs"):
        public.fetch()
