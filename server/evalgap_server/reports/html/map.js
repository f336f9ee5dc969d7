// Search, filters and keys. The page reads without them, and no text of the repository is ever parsed here.
const all = (selector, within = document) => [...within.querySelectorAll(selector)];
const form = document.querySelector("form");
const items = all("main [data-words]");
const unfolded = new Set();

function filter() {
  const chosen = new FormData(form);
  const terms = chosen.get("words").toLowerCase().split(/\s+/).filter(Boolean);
  const facets = ["status", "severity", "change"].filter((name) => chosen.has(name));
  const isOn = terms.length + facets.length > 0;
  const hasTerms = (text) => terms.every((term) => text.toLowerCase().includes(term));
  const hasFacet = (item, name) => chosen.getAll(name).some((it) => item.dataset[name]?.split(" ").includes(it));

  for (const item of items) {
    const text = `${item.dataset.words} ${item.textContent} ${item.closest("section").dataset.heading ?? ""}`;
    item.classList.toggle("out", !(hasTerms(text) && facets.every((name) => hasFacet(item, name))));
  }
  for (const group of all("section, section .group, section details")) {
    const isNamed = !facets.length && hasTerms(group.dataset.heading ?? "");
    group.hidden = isOn && !isNamed && !group.querySelector("[data-words]:not(.out)");
    if (isOn && group.open === false) unfolded.add(group);
  }
  for (const group of unfolded) group.open = isOn;
  if (!isOn) unfolded.clear();
  for (const link of all("nav a")) link.hidden = document.getElementById(link.hash.slice(1)).hidden;

  const counted = (selector, noun) => {
    const distinct = (links) => new Set(links.map((link) => link.hash)).size;
    return `${distinct(all(`${selector}:not(.out)`))} of ${distinct(all(selector))} ${noun}`;
  };
  form.querySelector("output").value = isOn ? `${counted("a.row", "gaps")}, ${counted("a.card", "boxes")}` : "";
}

let panel = null;
let opener = null;
let openerTop;
const topOf = (element) => element?.getBoundingClientRect().top;

function follow() {
  const id = location.hash.slice(1);
  // The command line prints only the start of an id.
  const whole = /^[0-9a-f]{4,15}$/.test(id) && document.querySelector(`[id^="${id}"]`);
  if (whole) return location.replace(`#${whole.id}`);

  const target = document.getElementById(id);
  const missing = document.getElementById("missing");
  missing.hidden = Boolean(target) || !/^[0-9a-f]{4,}$/.test(id);
  missing.textContent = `Nothing here has the id ${id}. The gap may have been closed, or its code changed.`;
  if (!missing.hidden) missing.scrollIntoView({ block: "center" });

  const last = panel;
  panel = target?.closest("aside");
  if (panel || (last && !target)) {
    opener ??= all("main a").find((link) => link.hash === location.hash && link.checkVisibility());
    // The page reflows to make room for a panel. What opened it stays where it was.
    if (openerTop !== undefined) scrollBy(0, topOf(opener) - openerTop);
    (panel ?? opener)?.focus({ preventScroll: true });
    if (!panel) opener?.scrollIntoView({ block: "nearest" });
  }
  if (!panel) opener = null;
  openerTop = undefined;
  for (const each of all(".current")) each.classList.remove("current");
  opener?.classList.add("current");
}

addEventListener("click", (event) => {
  opener = event.target.closest("main a") ?? opener;
  if (event.target.closest("a")) openerTop = topOf(opener);
});
addEventListener("keydown", (event) => {
  if (event.key === "Escape" && panel) {
    event.preventDefault();
    panel.querySelector(".close").click();
  }
});
addEventListener("hashchange", follow);
addEventListener("pageshow", () => (filter(), follow()));
form.addEventListener("input", filter);
form.addEventListener("submit", (event) => event.preventDefault());
form.hidden = false;
