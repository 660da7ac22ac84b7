"""Files of candidates, as people save them."""

import pytest

from recsys import DataWarning, InputError, Popular

ITEMS = ["blue mug", "red cup", "tea, loose", "A1", "B2", "café"]
MODEL = Popular().fit({"customer": ["ann", "bo"] * 3, "sku": ITEMS})


def offered(tmp_path, text, model=MODEL):
    path = tmp_path / "stock.txt"
    path.write_bytes(text.encode())
    return sorted(model.recommend("ann", candidates=path, exclude_seen=False)["item"])


@pytest.mark.parametrize(
    ("text", "items"),
    [
        ("blue mug\nred cup\n", ["blue mug", "red cup"]),
        ("In stock\nblue mug\nred cup\n", ["blue mug", "red cup"]),
        ("tea, loose\n", ["tea, loose"]),
        ('"tea, loose"\n"A1"\n', ["A1", "tea, loose"]),
        ("\ufeffcafé\r\n\r\n A1 \r\n", ["A1", "café"]),
        ("Stock on 3 May\n\nSKU\nA1\nB2\n", ["A1", "B2"]),
        ("count;SKU\n4;A1\n7;B2\n", ["A1", "B2"]),
        ("sku,\nA1,\nblue mug,\n", ["A1", "blue mug"]),
        ("id,count\nA1,4\n", ["A1"]),
        ("ann,A1\nbo,B2\n", ["A1"]),
    ],
)
def test_layouts(tmp_path, text, items):
    assert offered(tmp_path, text) == items


def test_a_new_item_on_the_first_line_is_no_header(tmp_path):
    with pytest.warns(DataWarning, match="'Z9'"):
        assert offered(tmp_path, "Z9\nA1\n") == ["A1", "Z9"]


def test_whole_numbers_under_a_header_stay_numbers(tmp_path):
    model = Popular().fit({"user": ["ann", "bo"], "item": [3, 4]})
    assert offered(tmp_path, "In stock\n3\n4\n", model) == [3, 4]


def test_an_empty_file_excludes_nothing(tmp_path):
    (tmp_path / "sold_out.txt").touch()
    assert len(MODEL.recommend("ann", exclude=tmp_path / "sold_out.txt", exclude_seen=False)) == len(ITEMS)


@pytest.mark.parametrize("text", ["A1,4\nB2,7\n", "Code,Count\nA1,4\n", "A1,B2,café\n", '["A1", "B2"]'])
def test_an_unclear_layout_is_refused(tmp_path, text):
    with pytest.raises(InputError, match=r"which column of .*stock\.txt"):
        offered(tmp_path, text)


@pytest.mark.parametrize(
    ("text", "message"),
    [("customer\nA1\n", "a column of users"), ("sku,count\nA1,4\n,7\n", "no item in 1 of its rows")],
)
def test_a_file_that_lacks_items_is_refused(tmp_path, text, message):
    with pytest.raises(InputError, match=message):
        offered(tmp_path, text)


@pytest.mark.parametrize("lines", [[f"{item},3" for item in range(1, 9)], ["1,50", "2,50", "1,60", "3,60"]])
def test_two_unnamed_columns_that_may_start_with_the_items_need_a_header(tmp_path, lines):
    model = Popular().fit({"user": [*range(1, 9), 50, 60], "item": range(1, 11)})
    with pytest.raises(InputError, match=r"cannot tell which column.*or a header"):
        offered(tmp_path, "\n".join(lines), model)
