"""The fixture with which an offline eval needs no credentials, and can look up no host."""

import re
from collections.abc import Collection
from typing import Final

IMPORTS: Final = """
import os
from unittest.mock import MagicMock
import pytest
from google.auth.credentials import AnonymousCredentials
"""
_KEYS: Final = {
    "ANTHROPIC_API_KEY": "anthropic|claude-",
    "DEEPSEEK_API_KEY": "deepseek",
    "GOOGLE_API_KEY": "google[-_]g(la|enai)|google:",
    "GROQ_API_KEY": "groq",
    "MISTRAL_API_KEY": "mistral",
    "OPENAI_API_KEY": r"openai[:(]|openai import|(?<=model\()[\"']gpt-",
    "OPENROUTER_API_KEY": "openrouter",
    "TAVILY_API_KEY": "tavily",
}
"""Those that a client wants as soon as it is built, each with the source that shows such a client."""
_REQUIRED_KEY: Final = re.compile(r"""environ\[["'](\w+_(?:KEY|TOKEN))["']\]""")
_INSISTED_ON: Final = re.compile(r"""(?:getenv|environ\.get)\(["'](\w+)["']\).*\n(?:.*\n){0,2} {4}raise """)
"""A setting without which a module's top level raises."""
_OFFLINE: Final = '''
@pytest.fixture(autouse=True)
def offline(monkeypatch):
    """These evals need no key, and can look up no host."""
{}    monkeypatch.setattr("socket.getaddrinfo", MagicMock(side_effect=OSError("offline")))
'''
_KEY: Final = '    monkeypatch.setenv("{0}", os.environ.get("{0}", "unused"))\n'
_GOOGLE_CLOUD: Final = re.compile(r"(?m)^(from|import) (google\.(cloud|auth)|vertexai)\b")
_ANONYMOUS: Final = """\
    nobody = MagicMock(return_value=(AnonymousCredentials(), "unused"))
    monkeypatch.setattr("google.auth.default", nobody)
"""


def offline_fixture(sources: Collection[str]) -> str:
    """For a test that loads modules with these texts, which may build clients as they load."""
    wanted = {key for key, sign in _KEYS.items() if any(re.search(f"(?i){sign}", each) for each in sources)}
    keys = sorted(wanted.union(*map(_REQUIRED_KEY.findall, sources), *map(_INSISTED_ON.findall, sources)))
    is_on_google_cloud = any(map(_GOOGLE_CLOUD.search, sources))
    return _OFFLINE.format("".join(map(_KEY.format, keys)) + _ANONYMOUS * is_on_google_cloud)
