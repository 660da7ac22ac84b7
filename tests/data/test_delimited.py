"""Quotes, separators at the ends of rows, and long lines: the same cells whether read whole or in chunks."""

import csv
import io

import pandas as pd
import pytest
from hypothesis import given
from hypothesis import strategies as st

import recsys
from recsys import InputError
from recsys.io.tables import read_table, table_chunks

PLAIN = [f"Tale {number}" for number in range(4000)]  # more than the first lines, from which a layout is told


def titles_of(tmp_path, content, **options):
    """Return the column of titles, once sure that small chunks give the same."""
    path = tmp_path / "books.txt"
    path.write_text(content, "utf-8")
    whole = read_table(path, **options)["title"].tolist()
    in_chunks = pd.concat(table_chunks(path, size=len(content) // 7 + 1, **options))["title"].tolist()
    assert in_chunks == whole
    return whole


def written(titles, **dialect):
    file = io.StringIO()
    csv.writer(file, lineterminator="\n", **dialect).writerows([("item", "title"), *enumerate(titles)])
    return file.getvalue()


def joined(titles, separator):
    return "".join(f"{item}{separator}{title}\n" for item, title in [("item", "title"), *enumerate(titles)])


@pytest.mark.parametrize("before", [[], PLAIN], ids=["early", "late"])
@pytest.mark.parametrize("delimiter", [";", ",", "\t"])
@pytest.mark.parametrize("quoting", [csv.QUOTE_ALL, csv.QUOTE_MINIMAL])
@pytest.mark.parametrize("escapes", [{}, {"doublequote": False, "escapechar": "\\"}], ids=["doubled", "backslash"])
def test_escaped_quotes(before, delimiter, quoting, escapes, tmp_path):
    titles = ["AC\\DC", *before, 'On "rain"; or, wet days', '12"', "C:\\", '"Hi",\nhe said', 'a\\"b', "Z"]
    assert titles_of(tmp_path, written(titles, delimiter=delimiter, quoting=quoting, **escapes)) == titles


@given(st.lists(st.text('a",\\\n', max_size=6).map(lambda middle: f"x{middle}".strip()), min_size=1, max_size=6))
def test_standard_text_is_never_taken_for_another_style(tmp_path, titles):
    try:
        assert titles_of(tmp_path, written(titles), separator=",") == titles
    except InputError as error:  # a cell that looks just like rows of the table
        assert "a quote runs on" in str(error)
        assert any("\n" in title and "," in title for title in titles)


@pytest.mark.parametrize("before", [[], PLAIN], ids=["early", "late"])
@pytest.mark.parametrize("separator", ["\t", "::", "|"])
@pytest.mark.parametrize("telling", ['"Weird Al" Yankovic', '"Giliap'])
def test_quotes_that_are_plain_characters(before, separator, telling, tmp_path):
    titles = ['"Heroes"', *before, telling, "Up", 'A 12" single', "Z"]
    assert titles_of(tmp_path, joined(titles, separator)) == titles


def test_one_stray_quote_does_not_hide_the_escapes(tmp_path):
    cells = ['"On \\"rain\\"; or, wet days"', '"A 12" single"']
    assert titles_of(tmp_path, joined(cells, ";")) == ['On "rain"; or, wet days', 'A 12" single']


def test_quotes_that_a_writer_forgot_to_escape(tmp_path):
    cells = ['"Up, Up"', '"Weird Al" Yankovic', '"The "Best" Film"', 'A 12" single', ' "Heat, again"']
    expected = ["Up, Up", '"Weird Al" Yankovic', 'The "Best" Film', 'A 12" single', "Heat, again"]
    assert titles_of(tmp_path, joined(cells, ",")) == expected


@pytest.mark.parametrize(("separator", "last"), [(",", "Z"), (",", '"Up, Up"'), ("\t", 'A 12"')])
def test_a_quote_that_would_swallow_rows_names_the_option(separator, last, tmp_path):
    with pytest.raises(InputError, match=r"line 3: a quote runs on.*set quoted to false"):
        titles_of(tmp_path, joined(["Up", '"Giliap', "Heat", last], separator))


@pytest.mark.parametrize("separator", [",", "\t", ";", "::"])
@pytest.mark.parametrize(
    ("header", "ends"), [(0, [1]), (1, [0]), (1, [1]), (0, [3]), (0, [0, 1]), (1, [1, 0, 2]), (0, [0] * 300 + [1])]
)
def test_separators_at_the_ends_of_rows(separator, header, ends, tmp_path):
    rows = [[number, number % 7, number % 5] for number in range(400)]
    lines = [separator.join(["user", "item", "rating"]) + separator * header]
    lines += [separator.join(map(str, row)) + separator * ends[row[0] % len(ends)] for row in rows]
    (tmp_path / "r.txt").write_text("\n".join(lines))
    frame = read_table(tmp_path / "r.txt")
    assert list(frame.columns) == ["user", "item", "rating"]
    assert frame.to_numpy().tolist() == rows


@pytest.mark.parametrize(("row", "roles"), [("1,2,5,", 3), ("1,2,5,978300760,", 4)])
def test_a_separator_at_the_end_and_no_header(row, roles, tmp_path):
    (tmp_path / "r.csv").write_text(f"{row}\n" * 3)
    assert list(recsys.load(tmp_path / "r.csv").frame) == ["user", "item", "rating", "timestamp"][:roles]


@pytest.mark.parametrize(
    "content",
    [
        "user,item,rating\n" + "1,2,3,\n" * 300 + "1,2,3,5\n",
        "user,item,rating\n" + "1,2,3,\n" * 300 + "1,2\n",
        "user,item,rating,note\n" + "1,2,3,\n" * 300 + "1,2,3,5,\n",
    ],
)
def test_a_cell_too_many_or_too_few_is_not_taken_for_padding(content, tmp_path):
    (tmp_path / "r.csv").write_text(content)
    with pytest.raises(InputError, match=r"line 302: \d cells"):
        read_table(tmp_path / "r.csv")


@pytest.mark.parametrize(
    ("header", "place", "quote"),
    [("user,item,rating,review\n", 1, ""), ("", 0, '"'), ("user,item,rating,review\n", 3, '"')],
)
def test_a_line_below_the_limit(header, place, quote, tmp_path):
    reviews = ["fine"] * 5
    reviews[place] = "word " * (9 * 2**20 // 5) + "end"
    (tmp_path / "r.csv").write_text(header + "".join(f"1,2,3,{quote}{review}{quote}\n" for review in reviews))
    assert read_table(tmp_path / "r.csv").iloc[:, 3].tolist() == reviews


def test_a_spreadsheets_errors_are_missing_cells(tmp_path):
    (tmp_path / "r.csv").write_text("user,item,rating,share\n1,1,4,#DIV/0!\n2,1,3,5\n#N/A,1,3,#REF!\n")
    assert read_table(tmp_path / "r.csv")["share"].isna().tolist() == [True, False, True]
    with pytest.raises(InputError, match="row 3, column 'user'"):
        recsys.load(tmp_path / "r.csv")
