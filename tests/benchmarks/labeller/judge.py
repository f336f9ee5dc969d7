"""Gives each site its label, from a plain run of the suite and from trials with one site changed."""

import time
from collections import Counter, defaultdict

MAX_TESTS = 30
"""How many of the tests that reach a site are tried with each mutant."""
HUNG = {"outcome": "failed", "changed": True, "asserted": False, "error": "Timeout", "finished": []}


class Judge:
    """Tests and sites are known by their index. `run(test, site, mode, timeout)` is None if it hangs."""

    def __init__(self, results, run, run_at_import, deadline):
        self.results, self.run, self.run_at_import, self.deadline = results, run, run_at_import, deadline
        self.entered, self.finished, self.controls = defaultdict(list), defaultdict(list), {}
        for test, result in enumerate(results):
            for index in result["entered"]:
                self.entered[index].append(test)
            for index in result["finished"]:
                self.finished[index].append(test)

    def label(self, index, site):
        """Returns the label, the reason for an odd one, and the tests that show it."""
        entered, finished = self.entered[index], self.finished[index]
        if passing := [test for test in finished if self._passed(test)]:
            return self._label_by_mutants(index, site, passing)
        if finished or not all(map(self._passed, entered)):
            return "unknown", "run_only_by_failing_tests", entered
        if index in self.run_at_import:
            return "unknown", "run_at_import", []
        if entered and site["in_generator"]:
            return "unknown", "not_mutable", entered
        if entered:
            return "run_unchecked", "expression_always_raised", entered
        return "never_run", None, []

    def _label_by_mutants(self, index, site, passing):
        tests = self._most_telling(passing)
        modes = _modes(site)
        crashed, changed = [], False
        for mode in modes:
            hangs = 0
            for test in crashed[:3] if mode.startswith("only:") else tests:
                if time.time() > self.deadline:
                    return "unknown", "out_of_time", tests
                if hangs >= 2:
                    break
                trial = self._trial(test, index, mode)
                hangs += trial["error"] == "Timeout"
                if not trial["changed"]:
                    if mode not in ("values", "route:0") and index in trial["finished"]:
                        break  # The mode does not apply to this value.
                elif trial["outcome"] != "failed":
                    changed = True
                elif self._is_sound(test, index):
                    changed = True
                    if trial["asserted"] and self._trial(test, index, mode)["asserted"]:
                        return "verified", None, [test]
                    if mode.startswith(("values", "return_instead", "route:")) and test not in crashed:
                        crashed.append(test)
            if mode == "values" and crashed:
                # A smaller change may get as far as an assertion.
                modes += [f"only:{entry}" for entry in range(6)]
        if crashed:
            return "unknown", "crash_only_kill", crashed
        if not changed:
            return "unknown", "not_mutable", tests
        if site["updates_nothing"]:
            return "unknown", "empty_state_update", tests  # The graph ignores the mutant.
        if len(passing) < len(self.finished[index]):
            return "unknown", "also_run_by_failing_tests", tests
        return "run_unchecked", None, tests

    def _passed(self, test):
        return self.results[test]["outcome"] == "passed"

    def _most_telling(self, tests):
        """The most specific first, and one case of each test function before its further parameters."""
        cases, ranks = Counter(), {}
        for test in sorted(tests, key=lambda test: (len(self.results[test]["finished"]), test)):
            function = self.results[test]["name"].partition("[")[0]
            cases[function] += 1
            ranks[test] = cases[function]
        return sorted(ranks, key=ranks.get)[:MAX_TESTS]

    def _trial(self, test, index, mode):
        seconds = self.results[test]["seconds"]
        trial = self.run(test, index, mode, 3 + 4 * seconds)
        if trial is None and self._is_sound(test, index) and self.controls[test]["seconds"] > seconds + 0.5:
            # It is slow only because it runs alone.
            trial = self.run(test, index, mode, 3 + 4 * self.controls[test]["seconds"])
        return trial or HUNG

    def _is_sound(self, test, index):
        """Whether the test, alone and with nothing changed, passes and reaches the site."""
        if test not in self.controls:
            self.controls[test] = self.run(test, None, None, 30 + 4 * self.results[test]["seconds"]) or HUNG
        return self.controls[test]["outcome"] == "passed" and index in self.controls[test]["finished"]


def _modes(site):
    if site["stmt"] == "raise":
        return ["return_instead", "other_exception"]
    if site["unit_kind"] == "router":
        return [f"route:{choice}" for choice in range(8)]
    return ["values", "as_error", "keys", "nones"]
