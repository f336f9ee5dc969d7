"""Uses the map in Chromium as a reader would. Needs what `tests/headless/run` installs."""

import os
import shutil
from contextlib import chdir
from pathlib import Path

import pytest
from playwright.sync_api import expect, sync_playwright
from sample_repo import FILES, TEST_OF_RAISE, UNIT, Repo
from spans import genai, lines, otlp

expect.set_options(timeout=30_000)

OUT = Path(os.environ["EVALGAP_HEADLESS"], "out")
SUPPORT = Path(__file__).parents[2] / "fixtures/langgraph_support"
LONG_NAME = "get_the_quarterly_revenue_report_for_every_region_and_product_line_since_the_merger"
WIDE_NAME = "\u9867\u5ba2\u306e\u6ce8\u6587\u5c65\u6b74\u3092\u691c\u7d22\u3059\u308b"
HOSTILE = "</script><img src=x onerror=alert(1)> run `git pull` ::error::std::vector"
RECORD = '@tool\ndef {}() -> int:\n    """Get one."""\n    return 1\n'
RECORDS = [*(f"get_record_{n}" for n in range(158)), LONG_NAME, WIDE_NAME]
FILLER = "".join(f"    text += '{n}'\n" for n in range(200))
MORE_FILES = {
    "shop/records.py": "from langchain_core.tools import tool\n" + "".join(map(RECORD.format, RECORDS)),
    "shop/letters.py": f'''\
from langchain_core.tools import tool

@tool
def draft_letter(text: str) -> str:
    """Draft a letter."""
    if not text:
        return "nothing to say"
    text += "{"x" * 1100}"
{FILLER}
    if "secret" in text:
        raise ValueError("{HOSTILE}")
    return text
''',
    "tests/test_letters.py": """\
        from shop.letters import draft_letter

        def test_empty():
            assert draft_letter.invoke({"text": ""}) == "nothing to say"
        """,
    "shop/desk.py": """\
        from agents import Agent

        faq = Agent(name="FAQ", instructions="Be kind.")
        desk = Agent(name="Desk", handoffs=[faq])
        """,
    "shop/nested.py": f"""\
        from langgraph.graph import START, MessagesState, StateGraph

        def gather(state):
            return {{}}

        def {WIDE_NAME[::-1]}(state):
            return {{}}

        inner = StateGraph(MessagesState).add_node(gather).add_edge(START, "gather")
        outer = StateGraph(MessagesState).add_node("research", inner.compile()).add_node({WIDE_NAME[::-1]})
        outer.add_edge(START, "research").add_edge("research", "{WIDE_NAME[::-1]}")
        """,
    "tests/test_unknown.py": """\
        from sandboxes import run_in_sandbox
        from shop.records import get_record_7

        def test_it():
            assert run_in_sandbox(get_record_7) == 1
        """,
}


class Site:
    """Two maps of one repository: before a change, and after it with the first state as its baseline."""

    def __init__(self, repo):
        repo.write(FILES | MORE_FILES)
        repo.ok("feedback", "shop/records.py:3", "not_relevant", "--note", "a `demo` tool")
        repo.ok("feedback", UNIT, "valid_later")
        calls = [genai("refund", {"order_id": "a1", "amount": 5}, "refunded 5 for a1") for _ in range(12)]
        (traces := repo.root.parent / "traces.jsonl").write_text(lines(otlp(*calls)))
        repo.ok("import-traces", traces)
        report = repo.json("scan")
        self.findings, self.agents = report["findings"], report["agents"]
        self.closed = repo.finding("refund")["id"]
        self.before = self._map(repo, "before.html")
        repo.commit()
        repo.write(
            TEST_OF_RAISE
            | {"shop/added.py": "from langchain_core.tools import tool\n" + RECORD.format("wipe_disk")}
        )
        (repo.root / "tests/test_letters.py").unlink()
        repo.edit("shop/desk.py", "Be kind.", "Be brief.")
        self.after = self._map(repo, "after.html", "--baseline", "HEAD")
        self.lasting = {each["id"] for each in repo.json("scan")["findings"]}

    def _map(self, repo, name, *options):
        repo.ok("scan", "--format", "html", "--output", OUT / name, *options)
        return (OUT / name).as_uri()

    def finding(self, subject, code):
        return next(
            each["id"] for each in self.findings if (each["subject"], each["code"]) == (subject, code)
        )


@pytest.fixture(scope="module")
def site(tmp_path_factory):
    repo = Repo(tmp_path_factory.mktemp("map").resolve() / "checkout")
    shutil.copytree(SUPPORT, repo.root, ignore=shutil.ignore_patterns(".*", "__pycache__"))
    (repo.root / "tests/test_tools.py").rename(repo.root / "tests/test_support.py")
    with chdir(repo.root):
        return Site(repo)


@pytest.fixture(scope="module")
def browser():
    with sync_playwright() as playwright:
        yield playwright.chromium.launch(executable_path=shutil.which("chromium"))


@pytest.fixture
def visit(browser):
    """Opens a page, which must load nothing else and complain of nothing."""
    pages, trouble = [], []

    def visit(address, **options):
        pages.append(page := browser.new_page(offline=True, **options))
        page.on("request", lambda it: it.url.startswith(OUT.as_uri()) or trouble.append(it.url))
        for event in ("console", "pageerror", "dialog"):
            page.on(event, lambda it: trouble.append(it))
        page.goto(address)
        return page

    yield visit
    for page in pages:
        page.close()
    assert trouble == []


def section(page, name):
    return page.locator(f'section[data-heading^="{name} "]')


def card(within, name):
    return within.locator(f'.card[title^="{name}:"]')


def panel(page):
    return page.locator("aside:visible")


def test_the_page_names_the_project_and_has_every_agent(site, visit):
    page = visit(site.before)
    assert page.title().startswith("shop") and page.locator("h1").inner_text().startswith("shop")
    headings = page.eval_on_selector_all("[data-heading]", "all => all.map(it => it.dataset.heading)")
    assert sorted(headings) == sorted(f"{it['name']} {it['path']}:{it['line']}" for it in site.agents)
    expect(section(page, "FAQ")).to_contain_text("It holds no tool")


def test_a_subgraph_is_one_box_that_leads_to_its_own_drawing(site, visit):
    page = visit(site.before)
    outer = section(page, "outer")
    assert (outer.locator(".edge").count(), card(outer, "gather").count()) == (2, 0)
    card(outer, "research").click()
    expect(card(page.locator("section:target"), "gather")).to_be_in_viewport()


def test_routes_are_labelled_and_open_on_their_outcome(site, visit):
    page = visit(site.before)
    graph = section(page, "graph")
    assert graph.locator(".label").count() == graph.locator(".line.route").count() == 4
    graph.locator(".label", has_text="lawyer").click()
    expect(panel(page).locator(":target")).to_contain_text("routes to human_review")


def test_every_colour_and_line_is_in_the_legend(site, visit):
    looks = """selector => [...new Set([...document.querySelectorAll(selector)].flatMap(it => {
        const style = getComputedStyle(it);
        return it.matches('.line') ? `${style.strokeWidth} ${style.strokeDasharray}`
            : it.matches('.card, .edge') ? style.getPropertyValue('--tone')
            : [style.getPropertyValue('--tone'), it.matches('.chip') && style.borderStyle];
    }))]"""
    page = visit(site.after)
    used = set(page.evaluate(looks, "section :is(.line, .card, .edge, .chip, .pips i)"))
    assert len(used) > 10 and used <= set(page.evaluate(looks, ".legend :is(.line, .chip, .pips i)"))


def test_a_must_not_call_gap_is_told_in_words_and_is_no_tool(site, visit):
    graph = section(visit(site.before), "graph")
    tools = graph.locator(".group", has_text="Tools").locator(".card b").all_inner_texts()
    assert sorted(each[2:] for each in tools) == ["cancel_order", "lookup_order", "refund_order"]
    expect(graph.locator(".group", has_text="What it must not do")).to_contain_text(
        "does not call refund_order"
    )


def test_search_finds_a_tool_by_its_full_name(site, visit):
    page = visit(site.before)
    shown, everything = page.locator(".cards .card:visible"), page.locator(".cards .card").count()
    assert everything > 160
    for name in (LONG_NAME, WIDE_NAME, "GET_RECORD_157"):
        page.get_by_role("searchbox").fill(name)
        expect(shown).to_contain_text([name.lower()])
        assert (shown.count(), page.locator("a.row:visible").count()) == (1, 1)
    page.get_by_role("searchbox").fill("FAQ")
    expect(section(page, "FAQ")).to_be_visible()
    expect(section(page, "clerk")).to_be_hidden()
    page.get_by_role("searchbox").fill("")
    assert shown.count() == everything and page.locator("a.row:visible").count() < 20


def test_filters_by_status_severity_and_news(site, visit):
    page = visit(site.after)

    def names_with(*values):
        for box in page.get_by_role("checkbox").all():
            box.set_checked(box.get_attribute("value") in values)
        return {each[2:] for each in page.locator(".cards .card:visible b").all_inner_texts()}

    assert names_with("covered") >= {"refund", "lookup_order"}
    assert names_with("unavailable") == {"get_record_7"}
    assert names_with("high") >= {"delete_invoice", "refund_order"}
    assert set(page.locator("a.row:visible .severity").all_inner_texts()) <= {"high", "high, unconfirmed"}
    assert "refund_order" not in names_with("high", "potentially_uncovered")
    assert names_with("worse") == {"wipe_disk", "draft_letter", "FAQ has a change to its instructions"}
    expect(page.locator("output")).to_contain_text("3 of")


def test_it_reads_without_script(site, visit):
    page = visit(f"{site.before}#{site.closed}", java_script_enabled=False)
    expect(panel(page).locator(":target")).to_contain_text("amount <= 0")
    expect(page.get_by_role("searchbox")).to_be_hidden()
    panel(page).get_by_role("link", name="test_refund").first.click()
    expect(panel(page)).to_contain_text("assert result ==")
    panel(page).get_by_label("Close").click()
    expect(panel(page)).to_have_count(0)


def test_a_link_opens_on_its_finding_after_regenerating(site, visit):
    page = visit(site.after)
    lasting = [each for each in site.findings if each["id"] in site.lasting]
    assert len(lasting) > 160
    opened = """ids => ids.map(id => {
        location.hash = id;
        const target = document.querySelector('.finding:target');
        const place = target.closest('aside').querySelector('.place');
        return target.checkVisibility() && place.textContent.split(':')[0];
    })"""
    some = lasting[:20] + lasting[-5:]
    assert page.evaluate(opened, [each["id"] for each in some]) == [each["path"] for each in some]
    assert {each["id"] for each in lasting} <= set(
        page.eval_on_selector_all(".finding", "all => all.map(it => it.id)")
    )


def test_a_short_id_opens_too_and_a_closed_finding_says_so(site, visit):
    expect(panel(visit(f"{site.before}#{site.closed[:8]}")).locator(":target")).to_contain_text("amount <= 0")
    page = visit(f"{site.after}#{site.closed}")
    expect(page.get_by_role("alert")).to_contain_text("may have been closed")
    expect(panel(page)).to_have_count(0)


def test_decisions_and_unconfirmed_gaps_are_listed_and_marked(site, visit):
    page = visit(site.before)
    expect(page.locator("#decisions .row")).to_contain_text(
        ["valid, for later", "not relevant (a `demo` tool)"]
    )
    expect(card(page, "delete_invoice").locator(".chip")).to_have_text(["high", "decided"])
    expect(card(page, "get_record_0").locator(".chip")).to_have_text(["decided"])
    expect(page.locator(".settled")).to_contain_text("get_record_0")
    expect(page.locator("#unconfirmed")).to_contain_text("run_in_sandbox")
    expect(card(page, "get_record_7")).to_contain_text("unconfirmed")


def test_imported_traces_show_how_often_a_tool_is_called(site, visit):
    page = visit(site.before)
    card(page, "refund").get_by_text("12 calls").click()
    expect(panel(page)).to_contain_text("It was called 12 times")


def test_the_agents_diff_leads_the_page(site, visit):
    page = visit(site.after)
    expect(page.locator("section").first.locator("del, ins")).to_have_text(["- Be kind.", "+ Be brief."])
    expect(section(page, "FAQ").locator("h2")).to_contain_text("changed")


def test_baseline_changes_are_listed_and_marked(site, visit):
    page = visit(site.after)
    expect(page.locator("#findings a.row:visible .worse")).to_have_text(["new", "new", "regressed"])
    expect(page.locator("#other-changes")).to_contain_text("now covered")
    for name, mark in {"wipe_disk": "new", "draft_letter": "regressed", "refund": "improved"}.items():
        expect(card(page, name).locator(".worse, .better")).to_have_text(mark)


def test_source_is_shown_around_the_gap_as_written_and_a_cut_is_marked(site, visit):
    page = visit(f"{site.before}#{site.finding('draft_letter', 'untested-failure')}")
    finding = panel(page).locator(":target")
    expect(finding.locator("pre > [class]", has_text=f'raise ValueError("{HOSTILE}")')).to_be_in_viewport()
    expect(finding).to_contain_text('if "secret" in text:')
    whole = panel(page).locator("> pre")
    expect(whole).to_contain_text(HOSTILE)
    expect(whole.locator("em")).to_have_text(["114 characters left out", "141 lines left out"])
    assert page.locator("img").count() == 0


def test_escape_closes_a_panel_and_focus_returns(site, visit):
    page = visit(site.before)
    opener = card(page, "refund")
    opener.focus()
    top = pytest.approx(opener.bounding_box()["y"], abs=2)
    page.keyboard.press("Enter")
    expect(panel(page)).to_be_focused()
    assert opener.bounding_box()["y"] == top
    panel(page).get_by_role("link", name="test_refund").first.click()
    expect(panel(page)).to_contain_text("assert result ==")
    page.keyboard.press("Escape")
    expect(panel(page)).to_have_count(0)
    expect(opener).to_be_focused()
    assert opener.bounding_box()["y"] == top


@pytest.mark.parametrize("width", [360, 1280])
def test_nothing_is_cut_off_or_wider_than_the_screen(site, visit, width):
    overflowing = """() => [...document.querySelectorAll('html, nav, .card, .card *, .label, aside')]
        .filter(it => it.scrollWidth > it.clientWidth + 1).map(it => it.textContent.slice(0, 80))"""
    page = visit(site.after, viewport={"width": width, "height": 740})
    page.screenshot(path=OUT / f"width-{width}.png")
    assert page.evaluate(overflowing) == []
    card(page, "draft_letter").click()
    expect(panel(page).get_by_label("Close")).to_be_in_viewport()
    assert page.evaluate(overflowing) == []


@pytest.mark.parametrize("scheme", ["light", "dark"])
def test_all_text_has_the_contrast_that_wcag_asks(site, visit, scheme):
    faint = """() => {
        const pen = document.createElement('canvas').getContext('2d', { willReadFrequently: true });
        const known = new Map();
        const luminance = colour => {
            if (!known.has(colour)) {
                pen.fillStyle = colour;
                pen.fillRect(0, 0, 1, 1);
                const [r, g, b] = [...pen.getImageData(0, 0, 1, 1).data].map(it => it / 255)
                    .map(it => it <= 0.04045 ? it / 12.92 : ((it + 0.055) / 1.055) ** 2.4);
                known.set(colour, 0.2126 * r + 0.7152 * g + 0.0722 * b + 0.05);
            }
            return known.get(colour);
        };
        const ground = it => {
            const colour = getComputedStyle(it).backgroundColor;
            return colour === 'rgba(0, 0, 0, 0)' ? ground(it.parentElement) : colour;
        };
        const texts = [...document.querySelectorAll('body *')].filter(it => it.checkVisibility()
            && [...it.childNodes].some(node => node.nodeType === Node.TEXT_NODE));
        const faint = texts.filter(it => {
            const ratio = luminance(getComputedStyle(it).color) / luminance(ground(it));
            return Math.max(ratio, 1 / ratio) < 4.5;
        });
        return [luminance(ground(document.body)) < 0.2, faint.map(it => it.outerHTML.slice(0, 80))];
    }"""
    page = visit(f"{site.after}#{site.finding('refund_order', 'untested-failure')}", color_scheme=scheme)
    page.screenshot(path=OUT / f"{scheme}.png")
    assert page.evaluate(faint) == [scheme == "dark", []]
