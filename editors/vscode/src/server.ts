// Starts, stops and talks to the language server.

import { existsSync } from "node:fs";
import * as vscode from "vscode";
import { type InitializeParams, LanguageClient, State } from "vscode-languageclient/node";
import type { Installer } from "./installer";
import { configuredProgram, findProgram, openPathSetting } from "./program";
import { ask, outline, statusChanged } from "./protocol";
import type { Node, OutlineParams, Question, Status } from "./protocol";

const OFFER =
  "Install the copy that comes with this extension? It gets an environment of its own, and pip downloads its dependencies.";

export interface Display {
  show(status: Status): void;
  showFault(message: string, command: string): void;
}

class Client extends LanguageClient {
  protected fillInitializeParams(params: InitializeParams): void {
    super.fillInitializeParams(params);
    params.capabilities.experimental = { evalgap: { status: true, ask: true, diagnosticsInHover: true } };
  }
}

export class Server {
  program?: string;
  private client?: Client;
  private lastChange: Promise<void> = Promise.resolve();

  constructor(
    private readonly cwd: string,
    private readonly installer: Installer,
    private readonly log: vscode.LogOutputChannel,
    private readonly displays: Display[],
  ) {}

  restart(): Promise<void> {
    return this.inTurn(async () => this.run(await this.find()));
  }

  /** Restarts only if another program should run now. */
  follow(): Promise<void> {
    return this.inTurn(async () => {
      const program = await this.find();
      if (program !== this.program) await this.run(program);
    });
  }

  async install(): Promise<void> {
    await this.installer.install();
    await this.follow();
  }

  stop(): Promise<void> {
    return this.inTurn(() => this.end());
  }

  async outline(params: OutlineParams): Promise<Node[]> {
    return this.client?.isRunning() ? this.client.sendRequest(outline, params) : [];
  }

  private async find(): Promise<string | undefined> {
    return findProgram(await this.installer.program());
  }

  /** Two clients at once would both register the server's commands. */
  private inTurn(change: () => Promise<void>): Promise<void> {
    this.lastChange = this.lastChange
      .then(change)
      .catch((error) => this.fail(`evalgap did not start: ${error}`));
    return this.lastChange;
  }

  private async run(program: string | undefined): Promise<void> {
    await this.end();
    this.program = program;
    if (!program) return void this.reportMissing();
    this.log.info(`Starting ${program}`);
    const client: Client = new Client(
      "evalgap",
      "evalgap",
      { command: program, args: ["server"], options: { cwd: this.cwd } },
      {
        documentSelector: [
          { scheme: "file", language: "python" },
          { scheme: "file", pattern: "**/*.{toml,yaml,yml,json,jsonc,jsonl}" },
        ],
        outputChannel: this.log,
        initializationOptions: () => vscode.workspace.getConfiguration("evalgap"),
        synchronize: { configurationSection: "evalgap" },
        middleware: {
          async didOpen(document, next) {
            await next(document);
            // The server would take a deleted file's tab for a new file that is not saved yet.
            if (document.isDirty || existsSync(document.uri.fsPath)) return;
            await client.sendNotification("textDocument/didSave", {
              textDocument: { uri: `${document.uri}` },
            });
          },
        },
      },
    );
    client.onNotification(statusChanged, (status) =>
      this.displays.forEach((display) => display.show(status)),
    );
    client.onRequest(ask, answer);
    client.onDidChangeState(({ newState }) => {
      void vscode.commands.executeCommand("setContext", "evalgap.running", newState === State.Running);
      if (newState === State.Stopped && client === this.client) this.fail("The evalgap server has stopped.");
    });
    this.client = client;
    await client.start();
  }

  private async end(): Promise<void> {
    const client = this.client;
    this.client = undefined;
    await client?.dispose().catch((error) => this.log.warn(`The server did not stop cleanly: ${error}`));
  }

  private fail(message: string): void {
    this.log.error(message);
    for (const display of this.displays) display.showFault(message, "evalgap.restart");
  }

  private async reportMissing(): Promise<void> {
    const configured = configuredProgram();
    const message = configured
      ? `The setting evalgap.path is not the absolute path of a program: ${configured}`
      : "evalgap was not found in the selected Python environment or on PATH.";
    this.fail(message);
    const choice = await (configured
      ? vscode.window.showErrorMessage(message, "Set Its Path")
      : vscode.window.showInformationMessage(`${message} ${OFFER}`, "Install", "Set Its Path"));
    if (choice === "Install") await this.install();
    else if (choice) await openPathSetting();
  }
}

async function answer({ prompt, choices }: Question): Promise<string | null> {
  if (choices.length) return (await vscode.window.showQuickPick(choices, { placeHolder: prompt })) ?? null;
  // Unlike showInputBox, this keeps what was typed when the user clicks away.
  const box = Object.assign(vscode.window.createInputBox(), { prompt });
  box.onDidAccept(() => box.hide());
  await new Promise((resolve) => {
    box.onDidHide(resolve);
    box.show();
  });
  box.dispose();
  return box.value;
}
