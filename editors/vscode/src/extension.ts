import * as vscode from "vscode";
import { Installer } from "./installer";
import { pythonExtension } from "./program";
import type { Node } from "./protocol";
import { Server } from "./server";
import { StatusBar } from "./statusBar";
import { GapList, Tree } from "./tree";
import { verify } from "./verify";

let server: Server;

export async function activate(context: vscode.ExtensionContext): Promise<void> {
  const log = vscode.window.createOutputChannel("evalgap", { log: true });
  const statusBar = new StatusBar();
  const gaps = new GapList("evalgap.gaps", () => server.outline({ gapsOnly: true }));
  const tree = new Tree("evalgap.behaviors", () => server.outline({}));
  server = new Server(context.extensionPath, new Installer(context, log), log, [statusBar, gaps, tree]);

  let following: vscode.Disposable | undefined;
  const followEnvironment = async () => {
    const environments = (await pythonExtension())?.environments;
    following ??= environments?.onDidChangeActiveEnvironmentPath(() => server.follow());
  };
  const lookAgain = () => followEnvironment().then(() => server.follow());

  // The language client registers the server's own commands, evalgap.rescan among them.
  const { registerCommand, executeCommand } = vscode.commands;
  context.subscriptions.push(
    log,
    statusBar,
    gaps,
    tree,
    registerCommand("evalgap.restart", () => server.restart()),
    registerCommand("evalgap.verify", () => verify(server.program, log)),
    registerCommand("evalgap.showLog", () => log.show()),
    registerCommand("evalgap.tree.addEval", (node: Node) => executeCommand("evalgap.addEval", node.gap)),
    registerCommand("evalgap.tree.decide", (node: Node) => executeCommand("evalgap.decide", node.gap)),
    registerCommand("evalgap.tree.undo", (node: Node) => executeCommand("evalgap.undo", node.decided)),
    vscode.workspace.onDidChangeConfiguration(
      (change) => change.affectsConfiguration("evalgap.path") && server.restart(),
    ),
    // The Python extension is enabled only some time after the folder is trusted.
    vscode.workspace.onDidGrantWorkspaceTrust(lookAgain),
    vscode.extensions.onDidChange(lookAgain),
    { dispose: () => following?.dispose() },
  );
  await followEnvironment();
  await server.restart();
}

export function deactivate(): Promise<void> {
  return server.stop();
}
