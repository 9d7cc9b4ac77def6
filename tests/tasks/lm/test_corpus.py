"""Text as people save it gives the clean file's tokens, or an error that names the cause."""

import gzip
import json
import tracemalloc
from pathlib import Path

import pytest

from lcx.core.errors import UserError
from lcx.data.text import files, tokenizer
from lcx.tasks.lm import corpus
from tests.helpers import save_tokenizer

TEXT = "Grüße, {name}!\n\nA line </s> with 漢字 and 🙂.\n"


def tokens_of(pattern, encoding="utf-8-sig", field="text", name="bytes"):
    def read():
        return (
            piece
            for file in files.find_files(pattern)
            for piece in files.read_pieces(file, encoding=encoding, field=field)
        )

    return corpus.cached([str(Path(pattern).absolute()), encoding, field], read, tokenizer.load(name))


@pytest.mark.parametrize(
    ("name", "content", "encoding"),
    [
        ("a.txt", TEXT.encode(), "utf-8-sig"),
        ("a.TXT", TEXT.replace("\n", "\r\n").encode("utf-8-sig"), "utf-8-sig"),
        ("no ending [1]", TEXT.replace("\n", "\r").encode(), "utf-8-sig"),
        ("a.txt", TEXT.encode("utf-16"), "utf-16"),
        ("a.txt.gz", gzip.compress(TEXT.encode()), "utf-8-sig"),
        ("a.jsonl", json.dumps({"id": 1, "text": TEXT}).encode(), "utf-8-sig"),
        (
            "a.jsonl",
            f'\r\n{json.dumps({"text": TEXT}, ensure_ascii=False)}\r\n{{"text": ""}}\r\n \r\n'.encode("utf-8-sig"),
            "utf-8-sig",
        ),
    ],
    ids=["plain", "windows", "old mac", "utf-16", "gzip", "json lines", "untidy json lines"],
)
def test_a_saved_form_gives_the_same_tokens(name, content, encoding):
    Path(name).write_bytes(content)
    assert tokens_of(name, encoding).tokens.tobytes() == TEXT.encode() + b"\0"


def test_a_folder_is_its_text_files_in_order_and_says_what_it_left_out(caplog):
    for name in ("b.md", "a/z.txt", "c.png", ".hidden/d.txt", ".DS_Store"):
        Path("texts", name).parent.mkdir(parents=True, exist_ok=True)
        Path("texts", name).write_text(name)
    Path("texts/empty.txt").touch()
    assert tokens_of("texts").tokens.tobytes() == b"a/z.txt\0b.md\0"
    assert "c.png" in caplog.text
    assert tokens_of("texts/**/*.png").tokens.tobytes() == b"c.png\0"


@pytest.mark.parametrize(
    ("name", "content", "message"),
    [
        ("a.txt", "café".encode("cp1252"), "a.txt is not utf-8-sig text. Set data.encoding"),
        ("a.txt", "plain".encode("utf-16"), "not utf-8-sig text.*utf-16"),
        ("a.txt", b"", "holds no text"),
        ("a.txt.gz", gzip.compress(b"abc" * 999)[:-9], "Cannot read a.txt.gz"),
        ("a.jsonl", b'{"text": "a"}\n\n{"text": "b",}\n', "a.jsonl, line 3 is not JSON"),
        ("a.json", b'[{"text": "a"}]', "line 1 must be one object"),
        ("a.jsonl", b'{"Text": "a"}', "no field 'text'. Set data.field. Did you mean Text"),
        ("a.jsonl", b'{"text": null}', "must be text; it is null"),
        ("a.jsonl", b'{"text": "a\\ud83d"}', "character 2 .* surrogate"),
    ],
    ids=lambda value: value if isinstance(value, str) else "",
)
def test_a_fault_is_named_and_nothing_is_cached(name, content, message):
    Path(name).write_bytes(content)
    with pytest.raises(UserError, match=message):
        tokens_of(name)
    Path(name).write_bytes(gzip.compress(b"ok") if name.endswith("gz") else b'{"text": "ok"}')
    assert b"ok" in tokens_of(name).tokens.tobytes()


def test_memory_does_not_grow_with_the_corpus(monkeypatch):
    monkeypatch.setattr(corpus, "BATCH", 2**18)
    Path("long.txt").write_text("one endless line " * 2_000_000)
    tracemalloc.start()
    length, peak = len(tokens_of("long.txt").tokens), tracemalloc.get_traced_memory()[1]
    tracemalloc.stop()
    assert length == 34_000_001
    assert peak < length / 4


def test_a_tokenizers_tokens_add_up_to_the_texts_bytes_and_none_is_special():
    Path("a.txt").write_text(TEXT * 3)
    name = save_tokenizer()
    stream, loaded = tokens_of("a.txt", name=name), tokenizer.load(name)
    assert stream.sizes.sum() == 3 * len(TEXT.encode()) + 1
    assert stream.tokens.tolist().count(loaded.end) == 1
    assert loaded.decode(stream.tokens.tolist()) == TEXT * 3


@pytest.mark.slow
@pytest.mark.public_data
def test_gpt2s_tokenizer_comes_from_the_hub():
    gpt2 = tokenizer.load("openai-community/gpt2")
    ids, sizes = gpt2.encode(["Hello world"])[0]
    assert (ids.tolist(), sizes.tolist(), gpt2.end, gpt2.vocabulary) == ([15496, 995], [5, 6], 50256, 50257)
