import shutil

import pytest

from tools.store_samples import ROOT_PLACEHOLDER


@pytest.fixture
def unpack_sample(tmp_path, monkeypatch):
    """Return a function that unpacks a stored archive into the working directory, and returns that directory."""

    def unpack(archive_path):
        shutil.unpack_archive(archive_path, tmp_path)
        for path in tmp_path.rglob("*.json"):
            text = path.read_text(encoding="utf-8")
            path.write_text(text.replace(ROOT_PLACEHOLDER, tmp_path.as_posix()), encoding="utf-8")
        monkeypatch.chdir(tmp_path)
        return tmp_path

    return unpack
