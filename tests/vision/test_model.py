import functools
import hashlib
import http.server
import os
import threading
from pathlib import Path

import pytest

from config import UserError
from rig.native import without_noise
from rig.vision import model
from rig.vision.setup import open_tracker


@pytest.fixture
def served(tmp_path, monkeypatch):
    """An empty cache, and the model behind a loopback URL."""
    content = model.load_networks().path.read_bytes()
    Path("served.task").write_bytes(content)
    handler = functools.partial(http.server.SimpleHTTPRequestHandler, directory=tmp_path)
    with http.server.HTTPServer(("127.0.0.1", 0), handler) as server:
        threading.Thread(target=server.serve_forever, args=(0.01,), daemon=True).start()
        monkeypatch.setattr(
            model, "MODEL_URL", f"http://127.0.0.1:{server.server_port}/served.task"
        )
        monkeypatch.setattr(model, "MODEL_SHA256", hashlib.sha256(content).hexdigest())
        monkeypatch.setattr(model, "MODEL_BYTES", len(content))
        monkeypatch.setattr(model, "cached_path", lambda: tmp_path / "cache" / "model.task")
        monkeypatch.setenv("no_proxy", "127.0.0.1")
        monkeypatch.delenv("AERO_MODEL_SOURCE")
        yield content
        server.shutdown()


def test_the_model_is_fetched_once_with_a_progress_bar(served, capsys, caplog):
    caplog.set_level("INFO")
    assert model.load_networks().path.read_bytes() == served
    assert "100%" in capsys.readouterr().err
    Path("served.task").unlink()
    model.load_networks()
    assert capsys.readouterr().err == ""


def test_a_wrong_download_falls_back_on_the_wheel(served, caplog):
    caplog.set_level("INFO")
    Path("served.task").write_bytes(b"Please log in to this network")
    networks = model.load_networks()
    assert "SHA-256" in caplog.text
    assert hashlib.sha256(networks.hand).hexdigest() == model.WHEEL_MEMBERS[model.HAND][1]


def test_no_route_at_all_leaves_no_file_and_says_what_to_do(served, monkeypatch):
    Path("served.task").unlink()
    monkeypatch.setenv("PIP_NO_INDEX", "1")
    with pytest.raises(UserError, match="put it in this folder"):
        model.load_networks()
    assert not model.cached_path().exists()


def test_a_chosen_or_local_model_wins_and_a_bad_one_is_named(served):
    Path("hand_landmarker.task").write_bytes(served)
    assert model.load_networks().path == Path("hand_landmarker.task")
    assert model.load_networks(Path("served.task")).path == Path("served.task")
    Path("served.task").write_bytes(served[:100_000])
    with pytest.raises(UserError, match="served.task is damaged"):
        model.load_networks(Path("served.task"))


@pytest.mark.parametrize(
    "tracker, swapped", [("litert", False), ("litert", True), ("mediapipe", False)]
)
def test_an_archive_of_the_wrong_networks_is_refused(tracker, swapped):
    networks = model.load_networks()
    with model.zipfile.ZipFile("odd.task", "w") as archive:
        archive.writestr(model.PALM, networks.hand if swapped else networks.palm)
        archive.writestr(model.HAND, networks.palm if swapped else b"not a network at all")
    with pytest.raises(UserError, match="odd.task"):
        open_tracker(tracker, Path("odd.task"))


def test_real_errors_get_through_the_noise_filter(capfd):
    with without_noise():
        os.write(2, b"INFO: Created a delegate\nW0000 00:00 chatter\nE0000 00:00 out of memory\n")
    assert capfd.readouterr().err == "E0000 00:00 out of memory\n"
