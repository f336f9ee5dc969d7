// Installs the wheel that the extension carries, in a virtual environment of its own.

import { createHash } from "node:crypto";
import { mkdir, readdir, readFile, rm } from "node:fs/promises";
import path from "node:path";
import * as vscode from "vscode";
import { job, type Run } from "./job";
import { findPythons, programIn } from "./program";

const IS_SUPPORTED = "import sys; sys.exit(sys.version_info < (3, 11))";
const SCRIPTS = process.platform === "win32" ? "Scripts" : "bin";

export class Installer {
  private readonly storage: string;
  private underWay?: Promise<unknown>;

  constructor(
    private readonly context: vscode.ExtensionContext,
    private readonly log: vscode.LogOutputChannel,
  ) {
    this.storage = context.globalStorageUri.fsPath;
  }

  /** Where the program is once it is installed. */
  async program(): Promise<string> {
    return programIn(path.join((await this.places()).environment, SCRIPTS), "evalgap");
  }

  /** Only ever called at the user's word, since pip downloads the dependencies. */
  async install(): Promise<void> {
    this.underWay ??= job("Installing evalgap", this.log, (run) => this.create(run));
    await this.underWay;
    this.underWay = undefined;
  }

  private async create(run: Run): Promise<void> {
    const { wheel, environment } = await this.places();
    await mkdir(this.storage, { recursive: true });
    // Isolated and outside the workspace, so that Python imports nothing of the project's.
    const python = (program: string, ...args: string[]) =>
      run([program, "-I", ...args], { cwd: this.storage });
    const base = await firstThatPasses(await findPythons(), (each) => python(each, "-c", IS_SUPPORTED));
    if (!base) throw new Error("It needs Python 3.11 or newer, as the selected environment or on PATH.");
    try {
      await python(base, "-m", "venv", "--clear", environment);
      const own = programIn(path.join(environment, SCRIPTS), "python");
      await python(own, "-m", "pip", "install", "--disable-pip-version-check", "--no-input", wheel);
    } catch (error) {
      await remove(environment);
      throw error;
    }
    const earlier = (await readdir(this.storage)).filter((name) => name !== path.basename(environment));
    await Promise.all(earlier.map((name) => remove(path.join(this.storage, name))));
  }

  /** The environment is named for the wheel, so an updated extension never runs an older server. */
  private async places(): Promise<{ wheel: string; environment: string }> {
    const folder = this.context.asAbsolutePath("wheel");
    const wheel = path.join(folder, (await readdir(folder))[0]);
    const digest = createHash("sha256").update(await readFile(wheel));
    return { wheel, environment: path.join(this.storage, digest.digest("hex").slice(0, 12)) };
  }
}

async function firstThatPasses(items: string[], check: (item: string) => Promise<unknown>) {
  for (const item of items) {
    try {
      await check(item);
      return item;
    } catch {}
  }
  return undefined;
}

/** On Windows, another window may still be running it. */
function remove(folder: string): Promise<void> {
  return rm(folder, { recursive: true, force: true }).catch(() => {});
}
