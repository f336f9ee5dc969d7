"""PyYAML's safe loader, with a limit on aliases and the line of each mapping. Imported on first use."""

from collections.abc import Iterator
from typing import Any, Final

import yaml
from yaml.composer import Composer, ComposerError

from evalgap.syntax.located import Located

MAX_ALIASED_NODES: Final = 1_000_000
"""How many values the aliases of one YAML file may stand for."""


class _Counting(Composer):
    """Composes in Python even over libyaml, whose own composer overflows the stack on deep nesting."""

    def __init__(self) -> None:
        Composer.__init__(self)
        self._sizes: dict[str, int] = {}
        self._nodes = self._aliased = 0

    def compose_node(self, parent: Any, index: Any) -> Any:
        event = self.peek_event()  # type: ignore[attr-defined]
        if self.check_event(yaml.AliasEvent):  # type: ignore[attr-defined]
            # An anchor with no size yet holds its own alias, and so has no end.
            size = self._sizes.get(event.anchor, MAX_ALIASED_NODES + 1) if event.anchor in self.anchors else 0
            self._nodes += size
            self._aliased += size
            if self._aliased > MAX_ALIASED_NODES:
                problem = f"its aliases expand to more than the limit of {MAX_ALIASED_NODES:,} values"
                raise ComposerError(None, None, problem, event.start_mark)
            return super().compose_node(parent, index)
        before = self._nodes
        self._nodes += 1
        node = super().compose_node(parent, index)
        if event.anchor:
            self._sizes[event.anchor] = self._nodes - before
        return node


_Safe: Any = yaml.CSafeLoader if yaml.__with_libyaml__ else yaml.SafeLoader


class Loader(_Counting, _Safe):  # type: ignore[misc]
    def __init__(self, text: str) -> None:
        _Safe.__init__(self, text)
        _Counting.__init__(self)


def _construct_mapping(loader: Any, node: yaml.MappingNode) -> Iterator[Located]:
    yield (mapping := Located((), node.start_mark.line + 1))
    mapping.update(loader.construct_mapping(node))


Loader.add_constructor("tag:yaml.org,2002:map", _construct_mapping)
