"""How often each behaviour happens in imported traces. That orders the findings, and changes no verdict.

analysis = Usage(root).attach(workspace.analyse())
"""

from evalgap.usage.attaching import Usage, how_often
from evalgap.usage.store import USAGE_PATH

__all__ = ["USAGE_PATH", "Usage", "how_often"]
