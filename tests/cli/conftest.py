import pytest
from command_line import claims


@pytest.fixture(autouse=True)
def table(tmp_path, monkeypatch):
    """Each test works in a folder of its own, where this frame is claims.csv."""
    monkeypatch.chdir(tmp_path)
    frame = claims()
    frame.write_csv("claims.csv")
    return frame
