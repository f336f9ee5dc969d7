"""Copied into the sample project as a test that only a run can follow. It hangs while `~/hang` exists."""

import os
import time
from pathlib import Path

from support import tools  # noqa: F401


def test_delete_account():
    if (hang := Path.home() / "hang").exists():
        hang.write_text(str(os.getpid()))
        time.sleep(600)
    assert eval("tools.delete_account.invoke({'user': 'ann'})") == "deleted ann"
