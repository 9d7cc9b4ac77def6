import pytest

from lcx.core.errors import UserError
from lcx.data.table import TableFormat, read_table


@pytest.fixture
def read(tmp_path):
    """Reads a file, or text or a DataFrame saved as CSV."""

    def read(source, min_rows=2, **options):
        path = source
        if isinstance(source, str) or hasattr(source, "to_csv"):
            path = tmp_path / "table.csv"
            path.write_bytes((source if isinstance(source, str) else source.to_csv(index=False)).encode())
        return read_table(path, TableFormat(**options), min_rows=min_rows, too_few_remedy="Ask for less.")

    return read


@pytest.fixture
def refusal(read):
    def refusal(source, **options):
        with pytest.raises(UserError) as caught:
            read(source, **options)
        return str(caught.value)

    return refusal
