"""Rewrites a copy of a package so that, for each test, the guard of the outcome that it checks is broken."""

import ast
from collections import defaultdict


def while_running(tests):
    return ast.parse(f"__import__('audited_effects').current_test in {sorted(tests)!r}", mode="eval").body


class Breaking(ast.NodeTransformer):
    """Passes over the `return` or `raise`, and steers the innermost `if` around it the other way."""

    def __init__(self, tests_by_line):
        self.tests_by_line = tests_by_line
        self.unguarded = set()
        """The tests of the exits seen since the last `if` ended."""

    def visit_Return(self, node):
        tests = self.tests_by_line.get(node.lineno)
        self.unguarded |= tests or set()
        return ast.If(while_running(tests), [ast.Pass()], [node]) if tests else node

    def visit_Raise(self, node):
        return self.visit_Return(node)

    def visit_If(self, node):
        outside = self.unguarded
        for block, steered_to in ((node.body, False), (node.orelse, True)):
            self.unguarded = set()
            block[:] = map(self.visit, block)
            if self.unguarded:
                forced = ast.Subscript(ast.Tuple([node.test, ast.Constant(steered_to)]), ast.Constant(1))
                node.test = ast.IfExp(while_running(self.unguarded), forced, node.test)
        self.unguarded = outside
        return node


def break_guards(root, spans_by_test):
    tests = defaultdict(lambda: defaultdict(set))
    for test, spans in spans_by_test.items():
        for span in spans:
            tests[span.path][span.line].add(test)
    for path, by_line in tests.items():
        tree = Breaking(by_line).visit(ast.parse((root / path).read_bytes()))
        (root / path).write_text(ast.unparse(tree), encoding="utf-8")
