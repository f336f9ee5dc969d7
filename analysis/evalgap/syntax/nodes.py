"""Goes through a tree in the order of `ast.walk`, a few times as quickly, and without `Load` and `Store`."""

from ast import AST


def children_of(node: AST) -> list[AST]:
    found = []
    for name in node._fields:
        part = getattr(node, name, None)
        if type(part) is list:
            for each in part:
                if isinstance(each, AST):
                    found.append(each)
        elif isinstance(part, AST) and name != "ctx":
            found.append(part)
    return found


def nodes_in(root: AST) -> list[AST]:
    nodes = [root]
    for node in nodes:
        nodes += children_of(node)
    return nodes
