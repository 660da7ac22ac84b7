import hashlib
import shutil
import socket
import threading
from functools import partial
from http.server import SimpleHTTPRequestHandler, ThreadingHTTPServer

import numpy as np
import pytest

import recsys
from recsys import InputError
from recsys.io import download

FLAGS = "|0|1|0|0|0|1" + "|0" * 13
LAYOUTS = {
    "ml-100k": (
        "latin-1",
        {
            "u.data": "1\t1\t4\t9\n2\t1\t3\t9\n",
            "u.user": "1|24|M|writer|05711\n2|53|F|other|T8H1N\n",
            "u.item": f'1|Café "Noir (1995)|01-Jan-1995||http://x{FLAGS}\n',
        },
    ),
    "ml-1m": (
        "latin-1",
        {
            "ratings.dat": "1::1::4::9\n2::1::3::9\n",
            "users.dat": "1::M::25::20::05711\n2::F::50::0::T8H1N\n",
            "movies.dat": '1::Café "Noir (1995)::Action|Comedy\n',
        },
    ),
    "ml-10M100K": (
        "utf-8",
        {
            "ratings.dat": "1::1::4::9\n2::1::3::9\n",
            "movies.dat": '1::Café "Noir (1995)::Action|Comedy\n',
            "tags.dat": "1::1::dark, funny::9\n",
        },
    ),
    "ml-32m": (
        "utf-8",
        {
            "ratings.csv": "userId,movieId,rating,timestamp\r\n1,1,4.0,9\r\n2,1,3.0,9\r\n",
            "movies.csv": 'movieId,title,genres\r\n1,"Café ""Noir (1995)",Action|Comedy\r\n',
            "tags.csv": 'userId,movieId,tag,timestamp\n1,1,"dark, funny",9\n',
        },
    ),
}


def make(folder, name):
    (folder / name).mkdir(parents=True)
    encoding, files = LAYOUTS[name]
    for file, content in files.items():
        (folder / name / file).write_bytes(content.encode(encoding))
    return folder / name, shutil.make_archive(folder / name, "zip", folder, name)


@pytest.mark.parametrize("name", LAYOUTS)
def test_each_layout_from_a_folder_a_zip_and_by_name(name, tmp_path, monkeypatch):
    monkeypatch.setenv("RECSYS_DATA", str(tmp_path))
    folder, archive = make(tmp_path, name)
    for source in (folder, archive, name.replace("10M100K", "10m")):
        data = recsys.load(source)
        assert data.frame.to_numpy().tolist() == [[1, 1, 4, 9], [2, 1, 3, 9]]
        assert data.items.to_numpy().tolist() == [[1, 'Café "Noir (1995)', "Action|Comedy", 1995]]
        assert data.schema.features["item"] == {"title": "label", "genres": "multi", "year": "number"}
        if name in ("ml-100k", "ml-1m"):
            assert data.users[["gender", "occupation", "region"]].to_numpy().tolist() == [
                ["M", "writer", "US-0"],
                ["F", "other", "other"],
            ]
    if name not in ("ml-100k", "ml-1m"):
        for source in (folder, archive):
            assert recsys.load(source, format="tags").frame["tag"].tolist() == ["dark, funny"]
    assert next(recsys.stream(archive).chunks()).y.tolist() == [4, 3]


def test_the_titles_of_1m_need_no_user_table(tmp_path):
    folder, _ = make(tmp_path, "ml-1m")
    (folder / "users.dat").unlink()
    assert recsys.load(folder).items["title"].tolist() == ['Café "Noir (1995)']


@pytest.mark.parametrize(
    ("name", "header", "separator"), [("tags.dat", "", "::"), ("tags.csv", "user,item,tag,time", ",")]
)
def test_a_lone_no_break_space_is_a_tag(name, header, separator, tmp_path):
    tags = ["dark", "\N{NO-BREAK SPACE}", "2001"]
    lines = [header, *(separator.join(["1", "1", tag, "9"]) for tag in tags)]
    (tmp_path / name).write_text("\n".join(lines), "utf-8")
    data = recsys.load(tmp_path / name)
    assert data.frame["tag"].tolist() == tags
    assert len(recsys.MostUsedTags().fit(data).recommend_tags({"user": [1], "item": [1]}, n=5)) == 3


def test_an_error_gives_its_place_in_the_zip(tmp_path):
    folder, _ = make(tmp_path, "ml-32m")
    (folder / "tags.csv").write_text("userId,movieId,tag\n1,1,a\n1,2,b\n1\n")
    archive = shutil.make_archive(tmp_path / "broken", "zip", tmp_path, "ml-32m")
    with pytest.raises(InputError, match=r"broken.zip/ml-32m/tags.csv, line 4"):
        recsys.load(archive, format="tags")


def test_hetrec_tags(tmp_path):
    (tmp_path / "user_taggedartists.dat").write_text(
        "userID\tartistID\ttagID\tday\tmonth\tyear\n2\t52\t13\t1\t4\t2009\n"
    )
    (tmp_path / "tags.dat").write_bytes("tagID\ttagValue\n13\tespañol\n".encode("latin-1"))
    archive = shutil.make_archive(tmp_path.with_name("hetrec"), "zip", tmp_path)
    for source in (tmp_path, archive):
        assert recsys.load(source).frame.to_numpy().tolist() == [[2, 52, "español"]]


@pytest.mark.parametrize("fold", ["u1", "u4", "ua", "ub"])
def test_folds_equal_the_published_files(real, loaded, fold):
    for part, ending in zip(loaded("ml-100k").fold(fold), ("base", "test"), strict=True):
        np.testing.assert_array_equal(part.frame, np.loadtxt(real("ml-100k") / f"{fold}.{ending}"))


@pytest.fixture
def served(tmp_path, monkeypatch):
    """The requests made of a local stand-in for GroupLens."""
    requests = []

    class Handler(SimpleHTTPRequestHandler):
        def log_message(self, *_):
            requests.append(self.path)

    make(tmp_path / "site", "ml-100k")
    server = ThreadingHTTPServer(("127.0.0.1", 0), partial(Handler, directory=tmp_path / "site"))
    threading.Thread(target=server.serve_forever, args=(0.02,), daemon=True).start()
    monkeypatch.delenv("RECSYS_DATA", raising=False)
    monkeypatch.setenv("RECSYS_CACHE", str(tmp_path / "cache"))
    monkeypatch.setenv("no_proxy", "127.0.0.1")
    monkeypatch.setattr(download, "URL", f"http://127.0.0.1:{server.server_port}/{{name}}.zip")
    monkeypatch.setitem(
        download.CHECKSUMS, "ml-100k", hashlib.sha256((tmp_path / "site/ml-100k.zip").read_bytes()).hexdigest()
    )
    yield requests
    server.shutdown()
    server.server_close()


def test_a_download_happens_once(served):
    assert len(recsys.load("ml-100k")) == len(recsys.load("ml-100k")) == 2
    assert served == ["/ml-100k.zip"]
    with pytest.raises(InputError, match="did you mean 'ml-100k'"):
        recsys.load("ml100k")


@pytest.mark.parametrize("fault", ["cut short", "not found", "no server"])
def test_a_broken_download_leaves_nothing_and_says_what_to_do(served, fault, tmp_path, monkeypatch):
    archive = tmp_path / "site/ml-100k.zip"
    archive.write_bytes(archive.read_bytes()[:100]) if fault == "cut short" else archive.unlink()
    with socket.socket() as closed:
        closed.bind(("127.0.0.1", 0))
        if fault == "no server":
            monkeypatch.setattr(download, "URL", f"http://127.0.0.1:{closed.getsockname()[1]}/{{name}}.zip")
        with pytest.raises(InputError, match=r"by hand.*RECSYS_DATA"):
            recsys.load("ml-100k")
    assert not list((tmp_path / "cache").iterdir())
