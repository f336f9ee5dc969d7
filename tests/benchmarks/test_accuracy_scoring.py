from corpus import remove_checks, thin
from label import final_site
from scoring import FIGURES, fraction, score, shortfalls

UNIT = {"path": "a.py", "unit": "pay", "unit_line": 1, "unit_end": 9}
LABELS = {
    "units": [UNIT, {**UNIT, "path": "missed.py"}],
    "sites": [
        {**UNIT, "line": 3, "label": "never_run"},
        {**UNIT, "line": 5, "label": "unknown"},
        {**UNIT, "line": 9, "label": "verified", "tests": ["test_a.py::test_pay"]},
    ],
}


def report(*behaviors, findings=()):
    return {
        "behaviors": [
            {
                "id": f"{line}",
                "path": "a.py",
                "line": line,
                "end_line": end,
                "status": status,
                "reason": "Why.",
            }
            for line, end, status in behaviors
        ],
        "findings": [{"behavior_ids": [f"{line}"]} for line in findings],
    }


def figures(*reports):
    counts, _ = score(LABELS, *reports)
    return [fraction(counts, figure) for figure in FIGURES]


def test_a_site_belongs_to_the_innermost_behaviour():
    right = report((1, 9, "covered"), (3, 3, "partially_covered"), findings=[3])
    assert figures(right, report((1, 9, "partially_covered"))) == [(1, 2), *[(1, 1)] * 5, (2, 2)]


def test_a_finding_on_an_unreached_unit_claims_all_its_sites():
    wrong = report((1, 9, "potentially_uncovered"), (9, 9, "unavailable"), findings=[1])
    assert figures(wrong)[1:3] == [(0, 1), (0, 1)]


def test_covering_everything_is_found_out():
    generous = report((1, 9, "covered"))
    assert figures(generous, generous)[2:] == [(0, 1), (1, 2), (1, 1), (0, 1), (2, 2)]


def test_a_false_finding_decides_its_sites_and_doubt_decides_none():
    assert figures(report((1, 9, "potentially_uncovered"), findings=[1]))[-1] == (2, 2)
    assert figures(report((1, 9, "covered"), (3, 3, "unavailable")))[-1] == (1, 2)


def test_each_error_is_described_once_with_its_verdict():
    labels = LABELS | {"sites": [*LABELS["sites"], {**UNIT, "line": 7, "label": "run_unchecked"}]}
    _, errors = score(labels, report((7, 9, "unavailable")))
    assert errors == [
        "not units found: missed.py:1 pay",
        "not gaps found: a.py:3 [no behaviour]",
        "not covered found: a.py:9 [unavailable] Why. (verified by test_a.py::test_pay)",
        "not decided: a.py:7 [unavailable] Why.",
    ]


def test_a_finding_on_no_labelled_site_is_listed():
    counts, errors = score(LABELS, report((5, 5, "partially_covered"), findings=[5]))
    assert counts["unscored"] == 1
    assert "unscored finding: a.py:5 [partially_covered] Why." in errors


def test_a_figure_below_its_floor_or_without_cases_falls_short():
    counts, _ = score(LABELS, report((1, 9, "covered")))
    assert list(shortfalls(counts, {"units found": 50, "covered true": 50.1, "findings true": 0})) == [
        "covered true is 1/2, below the floor of 50.1%",
        "findings true is 0/0, below the floor of 0%",
    ]


def test_thinning_keeps_a_third_of_the_tests_on_their_lines(tmp_path):
    lines = [f"def test_{number}(): run()" for number in range(300)]
    (tmp_path / "test_a.py").write_text("\n".join(lines))
    thin(tmp_path)
    thinned = (tmp_path / "test_a.py").read_text().splitlines()
    assert all(after in (before, "pass") for before, after in zip(lines, thinned, strict=True))
    assert 170 < thinned.count("pass") < 230


def test_removing_checks_keeps_the_calls(tmp_path):
    (tmp_path / "test_a.py").write_text("with pytest.raises(E):\n    assert a()\nself.assertIn(1, b())")
    remove_checks(tmp_path)
    expected = "with __import__('contextlib').suppress(Exception):\n    a()\n(1, b())"
    assert (tmp_path / "test_a.py").read_text() == expected


def test_a_site_that_a_left_out_test_may_reach_is_no_gap():
    site = UNIT | {"line": 3, "stmt": "return", "label": "never_run", "reason": None, "tests": []}
    site["names"] = ["pay"]
    assert final_site(site, "refund()", {"unobserved": ["*::refund"]})["label"] == "never_run"
    assert final_site(site, "pay()", {})["label"] == "unknown"
    assert final_site(site, "call('payment')", {"unobserved": ["*::pay"]})["label"] == "unknown"
