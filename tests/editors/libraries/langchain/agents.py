"""Stands in for LangChain when the sample project's tests run."""


def create_agent(model, tools):
    return None
