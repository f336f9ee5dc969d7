// Drives real VS Code: code-server, in Chromium.

import { execFileSync, spawn } from "node:child_process";
import fs from "node:fs";
import path from "node:path";
import { setTimeout as sleep } from "node:timers/promises";
import { chromium } from "playwright-core";

const PATIENCE = 180_000;

export const scratch = (...names) => path.join(process.env.HOME, ...names);
export const read = (file) => (fs.existsSync(file) ? fs.readFileSync(file, "utf8") : "");
export const which = (program) =>
  execFileSync("sh", ["-c", 'command -v "$0"', program], { encoding: "utf8" }).trim();

export function write(file, text, mode) {
  fs.mkdirSync(path.dirname(file), { recursive: true });
  fs.writeFileSync(file, text, { mode });
}

export async function until(name, condition, patience = PATIENCE) {
  for (const deadline = Date.now() + patience; Date.now() < deadline; await sleep(100)) {
    const result = await condition();
    if (result) return result;
  }
  throw new Error(`Timed out: ${name}`);
}

/** Opens the current folder in Restricted Mode, does the work in it, and ends the process. */
export async function inVSCode(options, work) {
  const { out } = options;
  const server = startCodeServer(options);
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
  const code = new Workbench(page, out);
  try {
    await page.goto(`${address}/?folder=${encodeURIComponent(process.cwd())}`);
    await work(code);
  } catch (error) {
    process.exitCode = 1;
    console.error(error, `\nA screenshot and the logs are in ${out}`);
    await code.photograph("failure");
    fs.cpSync(scratch("data", "logs"), path.join(out, "logs"), { recursive: true });
  }
  await browser.close();
  process.exit();
}

function startCodeServer({ codeServer, vsix, out, env }) {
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
    "security.workspace.trust.startupPrompt": "never",
    "security.workspace.trust.banner": "never",
    "telemetry.telemetryLevel": "off",
  };
  write(scratch("data", "User", "settings.json"), JSON.stringify(settings));
  fs.cpSync(path.join(import.meta.dirname, "python-stand-in"), scratch("extensions", "python"), {
    recursive: true,
  });
  const entry = path.join(codeServer, "share/code-server/out/node/entry.js");
  const base = [entry, "--user-data-dir", scratch("data"), "--extensions-dir", scratch("extensions")];
  execFileSync(process.execPath, [...base, "--install-extension", vsix]);

  const flags = "--bind-addr 127.0.0.1:0 --auth none --disable-telemetry --disable-update-check";
  const log = fs.openSync(path.join(out, "code-server.log"), "w");
  return spawn(process.execPath, [...base, ...flags.split(" ")], {
    // VSCODE_CLI keeps a login shell from adding to PATH.
    env: { ...process.env, VSCODE_CLI: "1", ...env },
    detached: true,
    stdio: ["ignore", log, log],
  });
}

class Workbench {
  constructor(page, out) {
    this.page = page;
    this.out = out;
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

  async goTo(text, file = "support/tools.py") {
    const lines = read(file).split("\n");
    const line = lines.findIndex((each) => each.includes(text));
    const column = lines[line].indexOf(text) + 2;
    await this.quickOpen(`${file}:${line + 1}:${column}`, path.basename(file));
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

  async answer(prompt, text, confirm = () => this.page.keyboard.press("Enter")) {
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
    await confirm();
  }

  rows(view) {
    return this.page
      .locator(".sidebar .pane", { has: this.page.getByLabel(`${view} Section`) })
      .locator(".monaco-list-row");
  }

  row(view, text) {
    return this.rows(view).filter({ hasText: text }).first();
  }

  async classify(text, title) {
    // A click is lost if it lands while the rows are being replaced, as they are just after a decision.
    const click = async () => {
      await this.page.mouse.move(900, 620);
      await this.row("Gaps", text).hover();
      await this.row("Gaps", text)
        .getByLabel("Classify…")
        .click({ timeout: 5000 })
        .catch(() => {});
    };
    await this.open("the classifications", click, () => this.sees(".quick-input-list", title));
    await this.answer("Classify this gap", title);
  }

  async clearNotifications() {
    await this.command("Clear All Notifications");
    // VS Code shows no more than three toasts in 800 ms, and a quick machine gets through more.
    await this.page.waitForTimeout(1000);
  }

  press(button) {
    return this.page.locator(".notification-toast .monaco-button", { hasText: button }).first().click();
  }

  async trust() {
    await this.command("Workspaces: Manage Workspace Trust");
    await this.page
      .getByRole("button", { name: /^Trust\b/ })
      .first()
      .click();
    await until(
      "the folder is trusted",
      async () => !(await this.sees(".statusbar-item", "Restricted Mode")),
    );
    await this.page.keyboard.press("Escape");
    await this.command("View: Close All Editors");
  }

  photograph(name) {
    return this.page.screenshot({ path: path.join(this.out, `${name}.png`) });
  }
}
