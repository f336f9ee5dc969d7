"""Stands in for LangChain when the sample project's tests run."""

from types import SimpleNamespace


def tool(function):
    return SimpleNamespace(invoke=lambda arguments: function(**arguments))
