"""The options that say how to read files reach every command, and errors spell them as the command line does."""

import json

import pandas as pd
import pytest

import recsys
from recsys import InputError

RATINGS = pd.DataFrame([(n % 9, n % 7, 1 + n % 5) for n in range(60)], columns=["user", "item", "rating"])
FILMS = pd.DataFrame({"id": range(7), "code": range(6, -1, -1), "title": list("ABCDEFG")})
BOOK = "--items book.xlsx --items-sheet films --items-key code"


@pytest.fixture
def call(tmp_path, monkeypatch, run_command):
    """Run a command among some files, and return what it printed."""
    monkeypatch.chdir(tmp_path)
    RATINGS.to_csv("r.csv", index=False)
    (tmp_path / "gaps.csv").write_text(RATINGS.to_csv(index=False) + ",1,4\n1,2,99\n2,2,-1\n")
    with pd.ExcelWriter("book.xlsx") as book:
        FILMS.to_excel(book, sheet_name="Films", index=False)
        RATINGS.to_excel(book, sheet_name="Ratings", index=False)
    return run_command


def test_a_side_tables_sheet_and_key_can_be_chosen(call):
    data = recsys.load("r.csv", items="book.xlsx", items_sheet="films", items_key="code")
    assert data.items.set_index("item")["title"][6] == "A"
    assert recsys.load("r.csv", items=FILMS, items_key="code").items.equals(data.items)

    call(f"fit r.csv {BOOK} --model baseline -o m")
    for table in ("", BOOK):
        lists = json.loads(call(f"recommend m --user 1 --include-seen --candidates 6 {table} --json").out)
        assert [row["title"] for row in lists] == ["A"]
    assert len(call(f"predict m r.csv {BOOK}").out.splitlines()) == 61


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ("--items book.xlsx", "book.xlsx has 2 sheets with data (Films, Ratings); set --items-sheet to one"),
        ("--items book.xlsx --items-sheet flims", "book.xlsx: unknown sheet 'flims'; did you mean 'Films'?"),
        ("--items book.xlsx --items-sheet films --items-key cod", "book.xlsx: unknown column 'cod'"),
        ("--items book.xlsx --items-sheet ratings", "book.xlsx: "),
        ("--users-key id", "--users-key needs --users"),
    ],
)
def test_a_fault_in_a_side_table_does_not_blame_the_rows(call, options, message):
    error = call(f"describe r.csv {options}", 1).err
    assert message in error
    assert "r.csv" not in error


def test_a_side_table_is_never_ignored(call, tmp_path):
    (tmp_path / "r.libfm").write_text("5 0:1 2:1\n1 1:1 3:1\n")
    assert "the --users option cannot apply" in call("fit r.libfm --users r.csv -o m", 1).err
    assert "without --users and --items" in call(f"convert r.csv out.parquet {BOOK}", 1).err
    with pytest.raises(InputError, match="items_sheet needs the path of a workbook"):
        recsys.load("r.csv", items=FILMS, items_sheet="films")


def test_rows_are_dropped_and_counted_in_every_file(call):
    dropping = "--drop-incomplete --not-rated 99 --not-rated -1"
    counts = "Dropped rows: 1 (no user), 2 (not rated)"
    assert "--drop-incomplete" in call("describe gaps.csv --not-rated 99 --not-rated -1", 1).err
    for command in (
        "fit gaps.csv --model mf --solver sgd --epochs 1 --stream -o streamed",
        "convert gaps.csv clean.csv",
        "compare gaps.csv --models baseline --test gaps.csv",
        "tune gaps.csv --model baseline --trials 1",
    ):
        assert counts in call(f"{command} {dropping}").err
    assert pd.read_csv("clean.csv").equals(RATINGS)

    call("fit r.csv --model baseline -o m")
    assert counts in call(f"fold-in m gaps.csv -o updated {dropping}").err
    assert call(f"evaluate m gaps.csv {dropping}").out == call("evaluate m r.csv").out


def test_later_chunks_drop_rows_and_keep_their_numbers(call, tmp_path):
    chunks = recsys.stream("gaps.csv", chunk_bytes=50, not_rated=[99, -1], drop_incomplete=True).chunks()
    assert sum(map(len, chunks)) == 60
    (tmp_path / "late.csv").write_text("user,item,rating\n1,1,4\n1,2,99\n1,3,5\n1,4,bad\n")
    with pytest.raises(InputError, match="in the rows after 3: row 1"):
        list(recsys.stream("late.csv", chunk_bytes=34, not_rated=99).chunks())


def test_a_padded_id_is_refused_with_a_remedy_that_works(call, tmp_path):
    (tmp_path / "new.csv").write_text("user,item\n007,1\n")
    (tmp_path / "users.csv").write_text("user\n7\n007\n")
    call("fit r.csv --model baseline -o m")
    assert "list both in a table given as --users" in call("predict m new.csv", 1).err
    assert call("predict m new.csv --users users.csv").out.splitlines()[1].startswith("007,1,")
