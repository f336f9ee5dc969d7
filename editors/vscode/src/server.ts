// Starts, stops and talks to the language server.

import * as vscode from "vscode";
import { type InitializeParams, LanguageClient, State } from "vscode-languageclient/node";
import { configuredProgram, findProgram, openPathSetting } from "./program";
import { ask, outline, statusChanged } from "./protocol";
import type { Node, OutlineParams, Question, Status } from "./protocol";

const INSTALL = "Install it with `pip install .` in a clone of evalgap, then restart the server.";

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
  private client?: Client;
  private program?: string;
  private lastChange: Promise<void> = Promise.resolve();

  constructor(
    private readonly cwd: string,
    private readonly log: vscode.LogOutputChannel,
    private readonly displays: Display[],
  ) {}

  restart(): Promise<void> {
    return this.inTurn(async () => this.run(await findProgram()));
  }

  /** Restarts only if another program should run now. */
  follow(): Promise<void> {
    return this.inTurn(async () => {
      const program = await findProgram();
      if (program !== this.program) await this.run(program);
    });
  }

  stop(): Promise<void> {
    return this.inTurn(() => this.end());
  }

  async outline(params: OutlineParams): Promise<Node[]> {
    return this.client?.isRunning() ? this.client.sendRequest(outline, params) : [];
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
    if (!program) return this.reportMissing();
    this.log.info(`Starting ${program}`);
    const client = new Client(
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

  private reportMissing(): void {
    const configured = configuredProgram();
    const message = configured
      ? `The setting evalgap.path is not the absolute path of a program: ${configured}`
      : `evalgap was not found in the selected Python environment or on PATH. ${INSTALL}`;
    this.fail(message);
    void vscode.window.showErrorMessage(message, "Restart Server", "Set Its Path").then((choice) => {
      if (choice === "Restart Server") void this.restart();
      else if (choice) void openPathSetting();
    });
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
