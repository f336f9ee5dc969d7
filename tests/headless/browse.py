"""Uses the map in Chromium as a reader would: browse.py PAGE SCREENSHOT_FOLDER."""

import shutil
import sys
from pathlib import Path

from playwright.sync_api import expect, sync_playwright

LABELS_THAT_OVERFLOW = """[...document.querySelectorAll('.box')]
    .filter(box => box.querySelector('text').getBBox().width > box.querySelector('rect').getBBox().width)
    .map(box => box.textContent)"""

address, out = Path(sys.argv[1]).as_uri(), Path(sys.argv[2])

with sync_playwright() as playwright:
    page = playwright.chromium.launch(executable_path=shutil.which("chromium")).new_page(offline=True)
    requests, complaints = [], []
    page.on("request", lambda request: requests.append(request.url))
    page.on("console", lambda message: complaints.append(message.text))
    page.goto(address)
    page.screenshot(path=out / "map.png", full_page=True)
    assert page.evaluate(LABELS_THAT_OVERFLOW) == []
    assert page.locator("a.edge").count() > 0
    assert page.locator("a.box").count() > 100

    def box(name):
        return page.locator("section", has_text="shop/agent.py").locator("a.box", has_text=name)

    def colour(name):
        frame = box(name).locator("rect").first
        return frame.evaluate("frame => getComputedStyle(frame).stroke")

    assert colour("refund") != colour("delete_invoice")

    panel = page.locator("aside:visible")
    expect(panel).to_have_count(0)
    box("refund").click()
    scrolled = page.evaluate("scrollY")
    expect(panel).to_contain_text("To close:")
    expect(panel).to_contain_text('raise ValueError("amount must be positive")')
    page.screenshot(path=out / "panel.png")
    panel.get_by_role("link", name="test_refund").first.click()
    expect(panel).to_contain_text("assert result ==")
    panel.get_by_label("Close").click()
    expect(panel).to_have_count(0)
    assert page.evaluate("scrollY") == scrolled

    assert (requests, complaints) == ([address], [])
