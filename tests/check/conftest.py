import pytest

from tests.support import manual


@pytest.fixture
def tutorial(tmp_path, monkeypatch):
    """A folder, made the current one, that holds each file which the manual tells the reader to save."""
    manual.save_files(tmp_path)
    monkeypatch.chdir(tmp_path)
    return tmp_path


@pytest.fixture
def edited(tutorial):
    """The tutorial's model with some text replaced."""

    def edit(*replacements):
        code = (tutorial / "payments.py").read_text(encoding="utf-8")
        for old, new in zip(replacements[::2], replacements[1::2], strict=True):
            assert old in code
            code = code.replace(old, new)
        (tutorial / "edited.py").write_text(code, encoding="utf-8")
        return "edited.py"

    return edit
