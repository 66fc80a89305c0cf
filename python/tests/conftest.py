import os
from pathlib import Path

import pytest

pytest.register_assert_rewrite("support")


@pytest.fixture(autouse=True)
def _work_in_tmp_path(tmp_path, monkeypatch):
    """Lets a test write `FROM 'data'`, and shows up anything that is cached by a relative path."""
    monkeypatch.chdir(tmp_path)
    monkeypatch.delenv("FERROSQL_ALLOW_ROOTS", raising=False)


@pytest.fixture(scope="session")
def sample_files():
    """A folder of real images, which their licences keep out of the repository."""
    folder = os.environ.get("FERROSQL_TEST_DATA")
    if not folder:
        pytest.skip("FERROSQL_TEST_DATA is not set")
    return Path(folder).resolve()
