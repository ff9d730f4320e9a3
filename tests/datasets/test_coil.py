import functools
import hashlib
import threading
from http.server import HTTPServer, SimpleHTTPRequestHandler
from urllib.error import HTTPError

import numpy as np
import pandas as pd
import pytest

from causal_estimators.datasets import _coil, fetch_coil2000


@pytest.fixture(autouse=True)
def served(tmp_path, monkeypatch):
    """The folder behind a loopback server, which stands for the archive in every test here."""
    folder = tmp_path / "served"
    folder.mkdir()
    handler = functools.partial(SimpleHTTPRequestHandler, directory=folder)
    with HTTPServer(("127.0.0.1", 0), handler) as server:
        threading.Thread(target=server.serve_forever, args=(0.01,)).start()
        monkeypatch.setattr(_coil, "_URL", f"http://127.0.0.1:{server.server_port}/")
        monkeypatch.setenv("no_proxy", "127.0.0.1")
        yield folder
        server.shutdown()


def digest(table):
    return hashlib.sha256(np.asarray(table, dtype=np.uint8).tobytes()).hexdigest()


@pytest.mark.parametrize(
    ("subset", "preprocessed", "shape", "start"),
    [
        ("train", False, (5822, 86), "64ff71df1c5a4049"),
        ("test", False, (4000, 86), "cc302fd76ccca61d"),
        ("train", True, (5822, 42), "85b1df413b484682"),
        ("test", True, (4000, 42), "3b5a060a878290b5"),
    ],
)
def test_tables_are_the_published_ones(data_home, subset, preprocessed, shape, start):
    frame = fetch_coil2000(subset, preprocessed=preprocessed, data_home=data_home).frame
    assert frame.shape == shape
    assert digest(frame).startswith(start)


def test_names_and_target(data_home):
    names = pd.read_csv(data_home / "coil2000" / "columns.csv")["name"].tolist()
    X, y = fetch_coil2000("test", preprocessed=False, return_X_y=True)
    assert [*X.columns, y.name] == names
    assert y.sum() == 238


@pytest.mark.parametrize("line_end", ["\n", "\r\n"])
def test_absent_files_are_downloaded_once(served, tmp_path, monkeypatch, line_end):
    table = np.random.default_rng(0).integers(9, size=(5, 86))
    monkeypatch.setitem(_coil._SHA256, "test", digest(table))
    for name, part in [("ticeval2000.txt", table[:, :-1]), ("tictgts2000.txt", table[:, -1])]:
        np.savetxt(served / name, part, "%d", "\t", line_end)
    monkeypatch.setenv("CAUSAL_ESTIMATORS_DATA", str(tmp_path / "new" / "home"))
    np.testing.assert_array_equal(fetch_coil2000("test", preprocessed=False).frame, table)

    for file in served.iterdir():
        file.unlink()
    again = fetch_coil2000("test", data_home=tmp_path / "new" / "home")
    np.testing.assert_array_equal(again.target, table[:, -1] > 0)
    assert again.feature_names[:3] == ["MGEMLEEF", "MOSHOOFD", "MKOOPKLA"]


@pytest.mark.parametrize("text", ["<html>Moved</html>", "1\t" * 85 + "1\n"])
def test_a_wrong_table_is_refused(served, tmp_path, text):
    (served / "ticdata2000.txt").write_text(text)
    with pytest.raises(ValueError, match=r"ticdata2000\.txt is damaged"):
        fetch_coil2000(data_home=tmp_path)


@pytest.mark.filterwarnings("ignore:Retry downloading")
def test_a_failed_download_leaves_no_file(tmp_path, monkeypatch):
    monkeypatch.setattr("time.sleep", lambda seconds: None)
    with pytest.raises(HTTPError):
        fetch_coil2000(data_home=tmp_path)
    assert not list((tmp_path / "coil2000").iterdir())


def test_unknown_subset():
    with pytest.raises(ValueError, match="subset must be"):
        fetch_coil2000("all")
