"""The labelled texts that can be chosen. docs/reference/labelled.md credits their authors."""

from dataclasses import dataclass
from pathlib import Path
from typing import Any, Literal, NamedTuple

import numpy as np

from lcx.core.errors import UserError, first_line, suggest
from lcx.core.extras import library
from lcx.core.options import NameOrFolder
from lcx.data.download import PublicFile
from lcx.data.labelled.base import LabelledSource
from lcx.data.labelled.rows import Row, row_of
from lcx.data.tabular.records import read_records

_GITHUB = "https://raw.githubusercontent.com"
_ORDERED_PROMPT = f"{_GITHUB}/yaolu/Ordered-Prompt/975d1e2f70ecac895a7ae236ae1962ec748d51b2/data"
_POLYAI = f"{_GITHUB}/PolyAI-LDN/task-specific-datasets/57ec275d8078af65b7731c2a98be812d844a6d6b/banking_data"
_TOPICS = {
    "animals": "badger ferret heron lizard otter walrus",
    "food": "biscuit cheese lentil noodle pickle yoghurt",
    "tools": "chisel drill hammer pliers spanner vice",
}


class Published(NamedTuple):
    home: str
    files: dict[str, str]
    """The names and hashes of the training file and the test file."""
    columns: tuple[str, str]
    names: list[str] | None
    """The names of labels that are stored as numbers."""


PUBLISHED = {
    "trec": Published(
        f"{_ORDERED_PROMPT}/trec",
        {
            "train.jsonl": "a0aeddb43e902809a167a198b0731fe83eedb2f8177dccd7fa9113e083e7bd54",
            "test.jsonl": "1dcdbf856b9f0e561c6c75cac4587968f996ea0f83f82d00a0d893639bec389d",
        },
        ("sentence", "label"),
        ["description", "entity", "expression", "human", "location", "number"],
    ),
    "sst5": Published(
        f"{_ORDERED_PROMPT}/sst5",
        {
            "train.jsonl": "87cd2492690aa8bb58b0c59576f1e202070470a76fc61fa5cbb0fc4381a66c87",
            "dev.jsonl": "2f310500ca2e7415f553c7d8c063953a79a9616617d63382e74a94b65943946e",
        },
        ("sentence", "label"),
        ["terrible", "bad", "okay", "good", "great"],
    ),
    "banking77": Published(
        _POLYAI,
        {
            "train.csv": "b06e26ac675513959a63135f11b94ea7786ed02da65db93a5650d8838cbc664b",
            "test.csv": "d12d6e3bc4c3103966ae786dc435913c0c563dfa328f5a3646d0e62cfeeb474d",
        },
        ("text", "category"),
        None,
    ),
}


def _read_file(
    path: Path, text_column: str = "text", label_column: str = "label", encoding: str = "utf-8"
) -> list[Row]:
    records = read_records(path, {"data.text_column": text_column, "data.label_column": label_column}, encoding)
    return [row_of(record.wanted[0], record.wanted[1], record.place) for record in records]


class SupportMessages(LabelledSource):
    def read(self) -> tuple[list[Row], None]:
        return _read_file(Path(__file__).parent / "support" / "messages.csv"), None


class Topics(LabelledSource):
    """Lists of words, each drawn from one of three topics that have no word in common."""

    def read(self) -> tuple[list[Row], None]:
        random = np.random.default_rng(0)
        topics = list(_TOPICS) * 400
        return [Row(" ".join(random.choice(_TOPICS[topic].split(), 6)), topic) for topic in topics], None


@dataclass(frozen=True, kw_only=True)
class PublicTexts(LabelledSource):
    name: Literal["trec", "sst5", "banking77"]

    def read(self) -> tuple[list[Row], list[Row]]:
        train, test = map(self._rows_of, PUBLISHED[self.name].files)
        return train, test

    def _rows_of(self, file: str) -> list[Row]:
        home, files, columns, names = PUBLISHED[self.name]
        rows = _read_file(PublicFile(f"icl/{self.name}/{file}", f"{home}/{file}", files[file]).fetch(), *columns)
        return rows if names is None else [Row(_unquoted(text), names[int(label)]) for text, label in rows]


def _unquoted(text: str) -> str:
    """Many of these sentences still have the quotes of a CSV file around them."""
    return text[1:-1].replace('""', '"') if text.startswith('"') and text.endswith('"') else text


@dataclass(frozen=True, kw_only=True)
class UserTexts(LabelledSource):
    path: str
    test_path: str | None
    label_column: str

    def read(self) -> tuple[list[Row], list[Row] | None]:
        if self.text_column.casefold() == self.label_column.casefold():
            raise UserError(f"data.text_column and data.label_column are both {self.text_column}. Change one.")
        how = self.text_column, self.label_column, self.encoding
        return _read_file(Path(self.path), *how), _read_file(Path(self.test_path), *how) if self.test_path else None


@dataclass(frozen=True, kw_only=True)
class HubTexts(LabelledSource):
    """The test is its test or validation split if one has labels, and else is cut from its training split."""

    name: NameOrFolder
    subset: str | None
    revision: str | None
    label_column: str

    def read(self) -> tuple[list[Row], list[Row] | None]:
        datasets = library("datasets")
        try:
            splits = datasets.load_dataset(self.name, self.subset, revision=self.revision)
        except Exception as error:  # the library raises all kinds
            raise UserError(
                f"Cannot load data.name={self.name} from a folder or the Hugging Face Hub: {first_line(error)}"
            ) from error
        if "train" not in splits:
            raise UserError(f"data.name={self.name} has no split called train, only {', '.join(splits)}.")
        for option, column in (("text_column", self.text_column), ("label_column", self.label_column)):
            if column not in (found := splits["train"].column_names):
                raise UserError(
                    f"data.name={self.name} has no column {column!r}. Set data.{option}. {suggest(column, found)}"
                )
        tests = (self._rows_of(splits[name], name) for name in ("test", "validation") if name in splits)
        return self._rows_of(splits["train"], "train"), next(filter(None, tests), None)

    def _rows_of(self, split: Any, name: str) -> list[Row]:
        """A label of -1 in a list of classes, or none at all, is one that the publisher withholds."""
        texts, labels = split.select_columns([self.text_column, self.label_column])[:].values()
        if names := getattr(split.features[self.label_column], "names", None):
            labels = [None if label in (None, -1) else names[label] for label in labels]
        rows = enumerate(zip(texts, labels, strict=True))
        return [
            row_of(text, label, f"{self.name}, row {at} of {name}")
            for at, (text, label) in rows
            if label is not None and text
        ]
