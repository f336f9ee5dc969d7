"""A bounded abstract interpreter for Python. It reads code and never runs it.

It follows every path that it cannot rule out, and joins them again. What libraries do comes
from the models in a `Library`, so nothing here knows an agent framework or a test runner.
"""
