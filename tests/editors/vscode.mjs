// The whole loop in VS Code. Run by ./run, inside a copy of the sample project.

import assert from "node:assert/strict";
import fs from "node:fs";
import path from "node:path";
import { inVSCode, read, scratch, until, which, write } from "./workbench.mjs";

const [codeServer, vsix, wheels, out] = process.argv.slice(2);
const starts = () => read(scratch("starts")).split("\n").filter(Boolean).join(" ");

/** Puts a real program in a folder, behind a script that notes each start and its process id. */
function installIn(folder, program = "evalgap") {
  const notes = `echo ${folder} >> '${scratch("starts")}'\necho $$ > "$0.pid"`;
  const script = `#!/bin/sh\n${notes}\nexec '${which(program)}' "$@"\n`;
  write(scratch(folder, program), script, 0o755);
  return scratch(folder, program);
}

async function step(name, condition) {
  await until(name, condition);
  console.log(`ok  ${name}`);
}

async function setUp(code) {
  const setPath = (value) =>
    write(scratch("data", "Machine", "settings.json"), JSON.stringify({ "evalgap.path": value }));
  const ownCopies = () => fs.globSync(scratch("data/User/globalStorage/evalgap.evalgap/*/bin/evalgap"));

  await step("without evalgap it offers to install it", () =>
    code.sees(".notification-toast", "Install the copy"),
  );
  await step("the workspace cannot choose the program", () => starts() === "");
  await code.press("Set Its Path");
  await step("the path can be set in a remote window", () =>
    code.sees(".setting-item", "Absolute path of the"),
  );
  await code.page.keyboard.press("Escape");
  await code.command("View: Close All Editors");
  setPath("~/mistyped/evalgap");
  await step("a wrong path is named", () => code.sees(".notification-toast", scratch("mistyped", "evalgap")));
  await code.clearNotifications();
  installIn("chosen");
  setPath("~/chosen/evalgap");
  await step("a path may start with ~", async () => starts() === "chosen" && code.counts(2));

  await code.clearNotifications();
  setPath("");
  await code.press("Install");
  await step("installing names the Python that it lacks", () =>
    code.sees(".notification-toast", "needs Python 3.11"),
  );
  await code.clearNotifications();
  installIn("path", "python3");
  await code.command("evalgap: Restart Server");
  assert.deepEqual(ownCopies(), []);
  await code.press("Install");
  await step("with consent it installs its own copy", async () => ownCopies().length === 1 && code.counts(2));
}

async function verify(code) {
  const title = "evalgap: Verify by Running the Evals";
  await code.page.locator(".statusbar-item", { hasText: "2 eval gaps" }).click();
  await code.row("Gaps", "refund").hover();
  await step("in Restricted Mode the evals cannot be run", () =>
    code.page.getByRole("button", { name: "Verify by Running" }).isDisabled(),
  );
  await code.trust();
  fs.rmSync(scratch("starts"));
  await code.command("Toggle the Test Interpreter");
  await step("it is found in the selected environment", async () => starts() === "venv" && code.counts(2));

  fs.copyFileSync(path.join(import.meta.dirname, "unreadable_eval.py"), "tests/test_by_running.py");
  await step("an eval that cannot be read leaves a doubt", () =>
    code.sees(".statusbar-item", "1 unconfirmed"),
  );
  write(scratch("hang"), "");
  await code.command(title);
  const test = await until("the eval runs", () => read(scratch("hang")));
  await step("verifying starts the selected interpreter", () => starts() === "venv venv venv");
  await step("it shows its progress", () => code.sees(".notification-toast", /Verifying: .+/));
  await code.press("Cancel");
  const ids = [test, read(scratch("venv", "evalgap.pid")).trim()];
  await step("cancelling ends the evals", () => !ids.some((id) => fs.existsSync(`/proc/${id}`)));
  fs.rmSync(scratch("hang"));
  await code.command(title);
  await step("a run settles the doubt", () => code.sees(".statusbar-item", /1 eval gap\s*$/));
  await step("and says what it found", () => code.sees(".notification-toast", "By reading alone"));
  await code.clearNotifications();
  fs.rmSync("tests/test_by_running.py");
  write(scratch("starts"), "venv\n");
}

async function loop(code) {
  await code.goTo("raise PermissionError");
  await step("the gaps are underlined", async () => (await code.squiggles()) === 2);
  await step("a lens counts verified outcomes", () =>
    code.sees(".codelens-decoration", /2\sof\s3\soutcomes/),
  );
  await step("Problems counts what the status bar does", () => code.sees("#status\\.problems", /0\s+2\s*$/));
  await step("the side bar lists the gaps, worst first", async () => {
    const rows = await code.rows("Gaps").allTextContents();
    return /^delete_accounthigh · tools.py:6.*,refundhigh · tools.py:17[^,]*$/.test(rows.join());
  });
  await code.row("Behaviours", "refund").locator(".monaco-tl-twistie").click();
  await step(
    "the side bar has agent, unit and outcome",
    async () =>
      (await code.row("Behaviours", "support").count()) && code.row("Behaviours", "PermissionError").count(),
  );
  await code.goTo("raise PermissionError");
  await code.command("Show or Focus Hover");
  await step("hover explains a gap", () => code.sees(".monaco-hover", "evalgap: high"));
  await code.photograph("hover");
  await step("with the next step in view", async () => {
    const hover = code.page.locator(".monaco-hover").filter({ visible: true });
    const [box, advice] = await Promise.all(
      [hover, hover.getByText("Add an eval")].map((each) => each.boundingBox()),
    );
    return advice.y + advice.height <= box.y + box.height;
  });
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

  await code.classify("delete_account", "Mark as valid, for later");
  await code.answer("Note (optional)", "after the launch", () => code.page.mouse.click(900, 620));
  await step("clicking away keeps the decision and its note", () =>
    code.sees(".statusbar-item", "1 for later"),
  );
  assert.match(read(".evalgap/decisions.jsonl"), /valid_later.*after the launch/);

  await code.classify("delete_account", "Mark as already covered");
  await code.answer("Why?", "Alias or wrapper");
  await code.answer("Note (optional)", "see the staging suite");
  await step("the side bar takes a reason and a note", () => code.sees(".statusbar-item", /0 eval gaps\s*$/));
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

  fs.rmSync("tests", { recursive: true });
  await step("a deleted test verifies nothing, though its tab is open", () => code.counts(3));
  await code.clearNotifications();
  await code.command("evalgap: Restart Server");
  await until("the server restarts", async () => starts().endsWith("path path"));
  await step("nor after a restart", () => code.sees(".notification-toast", "No evals were found"));
  await code.command("View: Close All Editors");
  await code.fix("refund(amount", /^Add/);
  await step("an eval goes into a new file", () => code.counts(2));
  await code.photograph("new-file");
  await code.command("View: Revert and Close Editor");
  await step("thrown away, it leaves no file", async () => (await code.counts(3)) && !fs.existsSync("tests"));
}

installIn("venv");
write(".vscode/settings.json", JSON.stringify({ "evalgap.path": installIn("chosen-by-the-workspace") }));
// This PATH has no evalgap yet, nor any Python.
const env = {
  PATH: scratch("path"),
  PIP_NO_INDEX: "1",
  PIP_FIND_LINKS: wheels,
  TEST_INTERPRETER: installIn("venv", "python"),
};
await inVSCode({ codeServer, vsix, out, env }, async (code) => {
  await setUp(code);
  await verify(code);
  await loop(code);
});
