from pathlib import Path

from lcx.data.export import write_table


def test_a_users_cells_come_back_as_they_were_and_formulas_as_text():
    write_table([{"id": 2**60 + 1, "note": "=1+1"}, {"id": None, "note": "-3"}, {"id": 7}], Path("out.csv"))
    assert Path("out.csv").read_text().splitlines() == ["id,note", f"{2**60 + 1},'=1+1", ",-3", "7,"]
