"""What `evalgap affected` names when it selects nothing, since pytest given no names would run every test.

The user's own pytest imports this file, so it is in no package and needs nothing of evalgap's.
"""

from typing import Any

pytest_plugins = [__name__]
_NO_TESTS_COLLECTED = 5


def pytest_sessionfinish(session: Any, exitstatus: int) -> None:
    if exitstatus == _NO_TESTS_COLLECTED:
        session.exitstatus = 0
        # Or pytest would make its cache in some folder above this file.
        session.config.option.collectonly = True
