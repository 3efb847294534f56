import os

import pytest

from model_check.engine.kernel import folders, machine


@pytest.mark.parametrize("kind", ["nbi", "nbc"])
def test_a_damaged_kernel_in_the_cache_is_compiled_again(tmp_path, monkeypatch, kind):
    def double(n):
        return 2 * n

    monkeypatch.setattr(machine, "_CACHE", tmp_path)
    assert machine.compiled(double)(2) == 4
    [file] = tmp_path.rglob(f"*.{kind}")
    file.write_bytes(b"")
    assert machine.compiled(double)(3) == 6
    assert file.read_bytes()


def test_only_the_kernels_of_the_last_few_releases_are_kept(tmp_path, monkeypatch):
    monkeypatch.setattr(folders.platformdirs, "user_cache_path", lambda _: tmp_path)
    (tmp_path / "tla").mkdir()
    made = []
    for release in range(folders.KEPT + 3):
        made.append(folders.cache_folder(str(release)))
        (made[-1] / "kernel.nbc").touch()
        os.utime(made[-1], (release, release))
        folders.cache_folder("0")  # still in use
    assert set(tmp_path.iterdir()) == {tmp_path / "tla", made[0], *made[1 - folders.KEPT :]}
