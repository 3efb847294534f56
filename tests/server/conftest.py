import pytest


@pytest.fixture
def config(tmp_path):
    def write(text="clientPort=2181"):
        (tmp_path / "myid").write_text("1\n")
        (tmp_path / "zoo.cfg").write_text(f"dataDir={tmp_path}\n{text}\n")
        return tmp_path / "zoo.cfg"

    return write
