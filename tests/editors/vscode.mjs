// The whole loop in VS Code. Run by ./run, inside a copy of the sample project.

import assert from "node:assert/strict";
import { execFileSync, spawn } from "node:child_process";
import fs from "node:fs";
import path from "node:path";
import { setTimeout as sleep } from "node:timers/promises";
import { chromium } from "playwright-core";

const PATIENCE = 180_000;
const [codeServer, vsix, out] = process.argv.slice(2);
const project = process.cwd();
const scratch = (...names) => path.join(process.env.HOME, ...names);
const which = (program) =>
  execFileSync("sh", ["-c", 'command -v "$0"', program], { encoding: "utf8" }).trim();
const read = (file) => (fs.existsSync(file) ? fs.readFileSync(file, "utf8") : "");
const starts = () => read(scratch("starts")).split("\n").filter(Boolean).join(" ");

function write(file, text, mode) {
  fs.mkdirSync(path.dirname(file), { recursive: true });
  fs.writeFileSync(file, text, { mode });
}

/** Puts the real evalgap in a folder, behind a script that notes each start. */
function installIn(folder) {
  const script = `#!/bin/sh\necho ${folder} >> '${scratch("starts")}'\nPATH='${process.env.PATH}' exec evalgap "$@"\n`;
  write(scratch(folder, "evalgap"), script, 0o755);
  return scratch(folder, "evalgap");
}

async function until(name, condition, patience = PATIENCE) {
  for (const deadline = Date.now() + patience; Date.now() < deadline; await sleep(100)) {
    const result = await condition();
    if (result) return result;
  }
  throw new Error(`Timed out: ${name}`);
}

async function step(name, condition) {
  await until(name, condition);
  console.log(`ok  ${name}`);
}

function startCodeServer() {
  const settings = {
    "workbench.startupEditor": "none",
    "workbench.colorTheme": "Default Dark Modern",
    "workbench.secondarySideBar.defaultVisibility": "hidden",
    "chat.disableAIFeatures": true,
    "breadcrumbs.enabled": false,
    "editor.hover.above": false,
    "editor.occurrencesHighlight": "off",
    "editor.minimap.enabled": false,
    "editor.stickyScroll.enabled": false,
    "files.autoSave": "off",
    "git.enabled": false,
    "telemetry.telemetryLevel": "off",
  };
  write(scratch("data", "User", "settings.json"), JSON.stringify(settings));
  fs.cpSync(path.join(import.meta.dirname, "python-stand-in"), scratch("extensions", "python"), {
    recursive: true,
  });
  const entry = path.join(codeServer, "share/code-server/out/node/entry.js");
  const base = [entry, "--user-data-dir", scratch("data"), "--extensions-dir", scratch("extensions")];
  execFileSync(process.execPath, [...base, "--install-extension", vsix]);

  const flags =
    "--bind-addr 127.0.0.1:0 --auth none --disable-telemetry --disable-update-check --disable-workspace-trust";
  const log = fs.openSync(path.join(out, "code-server.log"), "w");
  // VSCODE_CLI keeps a login shell from adding to this PATH, which has no evalgap yet.
  const env = {
    ...process.env,
    PATH: scratch("path"),
    VSCODE_CLI: "1",
    TEST_INTERPRETER: scratch("venv", "python"),
  };
  return spawn(process.execPath, [...base, ...flags.split(" ")], {
    env,
    detached: true,
    stdio: ["ignore", log, log],
  });
}

class Workbench {
  constructor(page) {
    this.page = page;
  }

  async sees(selector, text) {
    return (await this.page.locator(selector, { hasText: text }).filter({ visible: true }).count()) > 0;
  }

  counts(gaps) {
    return this.sees(".statusbar-item", new RegExp(`\\b${gaps} eval gap`));
  }

  squiggles() {
    return this.page.locator(".squiggly-warning, .squiggly-info").count();
  }

  /** Opens a menu. On a busy machine a key press can be lost, or the menu closed by a late redraw. */
  async open(name, keys, isOpen) {
    await until(name, async () => {
      await this.page.keyboard.press("Escape");
      await keys();
      return until(name, isOpen, 8000).catch(() => false);
    });
  }

  async quickOpen(query, row) {
    const keys = async () => {
      await this.page.keyboard.press("F1");
      await this.page
        .locator(".quick-input-box input")
        .fill(query, { timeout: 5000 })
        .catch(() => {});
    };
    await this.open(query, keys, () => this.sees(".quick-input-list .monaco-list-row.focused", row));
    await this.page.keyboard.press("Enter");
    await until(`${query} is taken`, async () => !(await this.sees(".quick-input-widget")));
  }

  command(title) {
    return this.quickOpen(`>${title}`, title);
  }

  async goTo(text) {
    const lines = read("support/tools.py").split("\n");
    const line = lines.findIndex((each) => each.includes(text));
    const column = lines[line].indexOf(text) + 2;
    await this.quickOpen(`support/tools.py:${line + 1}:${column}`, "tools.py");
    await until(`the cursor is on ${text}`, () =>
      this.sees(".statusbar-item", `Ln ${line + 1}, Col ${column}`),
    );
  }

  async openFixes(text, title) {
    await this.goTo(text);
    const keys = () => this.page.keyboard.press("Control+Period");
    await this.open(`the fix ${title}`, keys, () => this.sees(".action-widget .monaco-list-row", title));
  }

  /** Rows are chosen with keys, since an overlay swallows clicks. */
  async fix(text, title) {
    await this.openFixes(text, title);
    await until(`${title} is chosen`, async () => {
      if (await this.sees(".action-widget .monaco-list-row.focused", title)) return true;
      await this.page.keyboard.press("ArrowDown");
    });
    await this.page.keyboard.press("Enter");
  }

  async answer(prompt, text) {
    await until(prompt, async () => {
      const placeholder = await this.page.locator(".quick-input-box input").getAttribute("placeholder");
      return this.sees(".quick-input-widget", placeholder === prompt ? undefined : prompt);
    });
    await this.page.locator(".quick-input-box input").fill(text);
    await until(
      text,
      async () =>
        !(await this.sees(".quick-input-list .monaco-list-row")) ||
        this.sees(".quick-input-list .focused", text),
    );
    await this.page.keyboard.press("Enter");
  }

  row(text) {
    return this.page.locator(".sidebar .monaco-list-row", { hasText: text }).first();
  }

  photograph(name) {
    return this.page.screenshot({ path: path.join(out, `${name}.png`) });
  }
}

async function loop(code) {
  await step("without evalgap it says how to install it", () =>
    code.sees(".notification-toast", "evalgap was not found"),
  );
  await step("the workspace cannot choose the program", () => starts() === "");
  await code.command("Clear All Notifications");
  await code.command("Toggle the Test Interpreter");
  await step("it is found in the selected environment", async () => starts() === "venv" && code.counts(2));

  await code.goTo("raise PermissionError");
  await step("the gaps are underlined", async () => (await code.squiggles()) === 2);
  await step("a lens counts verified outcomes", () =>
    code.sees(".codelens-decoration", /2\sof\s3\soutcomes/),
  );
  await code.command("Focus on Behaviours View");
  await code.row("refund").locator(".monaco-tl-twistie").click();
  await step(
    "the side bar has agent, unit and outcome",
    async () =>
      (await code.sees(".sidebar .monaco-list-row", "support")) &&
      code.sees(".sidebar .monaco-list-row", "PermissionError"),
  );
  await code.goTo("raise PermissionError");
  await code.command("Show or Focus Hover");
  await step("hover explains a gap", () => code.sees(".monaco-hover", "evalgap: high"));
  await code.photograph("hover");
  await code.openFixes("raise PermissionError", /^Add/);
  await code.photograph("quick-fix");

  await code.fix("raise PermissionError", /^Add/);
  await step("the suggested eval closes the gap, unsaved", () => code.counts(1));
  await step(
    "it is in the test file",
    async () =>
      (await code.sees(".tab.active.dirty", "test_tools.py")) && code.sees(".view-line", "PermissionError"),
  );
  await step("the side bar follows", () => code.sees(".sidebar .monaco-list-row", "3 of 3 outcomes"));
  await code.photograph("inserted");
  await code.command("File: Save All");
  await until("the eval is saved", () => read("tests/test_tools.py").includes("PermissionError"));

  await code.fix("delete_account", "Mark as not relevant");
  await step("a classified gap goes", async () => (await code.counts(0)) && (await code.squiggles()) === 0);
  await code.command("evalgap: Restart Server");
  await until("the server restarts", () => starts() === "venv venv");
  await code.fix("delete_account", "Undo: marked as not relevant");
  await step("it is still classified after a restart, and can be undone", () => code.counts(1));

  await code.row("delete_account").hover();
  await code.row("delete_account").getByLabel("Classify…").click();
  await code.answer("Classify this gap", "Mark as already covered");
  await code.answer("Why?", "Alias or wrapper");
  await code.answer("Note (optional)", "see the staging suite");
  await step("the side bar takes a reason and a note", () => code.counts(0));
  assert.match(read(".evalgap/decisions.jsonl"), /alias_or_wrapper.*see the staging suite/);

  write("support/extra.py", read("support/tools.py").split("support =")[0].replaceAll("def ", "def other_"));
  await step("a new file on disk is seen", () => code.counts(2));
  await code.command("evalgap: Rescan");

  installIn("path");
  await code.command("Toggle the Test Interpreter");
  await code.goTo("delete_account");
  await step("it is found on PATH", async () => starts() === "venv venv path" && code.counts(2));
  await code.page.locator(".codelens-decoration a", { hasText: /3\sof\s3/ }).click();
  await code.answer("Go to eval", "test_refund_of_nothing");
  await step("the lens jumps to an eval", () => code.sees(".tab.active", "test_tools.py"));
}

installIn("venv");
write(".vscode/settings.json", JSON.stringify({ "evalgap.path": installIn("chosen-by-the-workspace") }));
const server = startCodeServer();
// Also when the run is timed out or interrupted.
process.on("exit", () => server.exitCode === null && process.kill(-server.pid, "SIGKILL"));
for (const signal of ["SIGINT", "SIGTERM"]) process.on(signal, () => process.exit(1));

const [address] = await until("code-server listens", () =>
  read(path.join(out, "code-server.log")).match(/http:\/\/127\.0\.0\.1:\d+/),
);
const browser = await chromium.launch({
  executablePath: which("chromium"),
  timeout: PATIENCE,
  args: "--disable-gpu --disable-quic --no-first-run --disable-background-networking --disable-component-update --disable-sync".split(
    " ",
  ),
});
const page = await browser.newPage({ viewport: { width: 1200, height: 700 } });
page.setDefaultTimeout(PATIENCE);
const code = new Workbench(page);
try {
  await page.goto(`${address}/?folder=${encodeURIComponent(project)}`);
  await loop(code);
} catch (error) {
  process.exitCode = 1;
  console.error(error, `\nA screenshot and the logs are in ${out}`);
  await code.photograph("failure");
  fs.cpSync(scratch("data", "logs"), path.join(out, "logs"), { recursive: true });
}
await browser.close();
process.exit();
