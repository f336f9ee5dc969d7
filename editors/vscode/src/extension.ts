import * as vscode from "vscode";
import { pythonExtension } from "./program";
import type { Node } from "./protocol";
import { Server } from "./server";
import { StatusBar } from "./statusBar";
import { GapList, Tree } from "./tree";

let server: Server;

export async function activate(context: vscode.ExtensionContext): Promise<void> {
  const log = vscode.window.createOutputChannel("evalgap", { log: true });
  const statusBar = new StatusBar();
  const gaps = new GapList("evalgap.gaps", () => server.outline({ gapsOnly: true }));
  const tree = new Tree("evalgap.behaviors", () => server.outline({}));
  server = new Server(context.extensionPath, log, [statusBar, gaps, tree]);

  const followEnvironment = async () => {
    const environments = (await pythonExtension())?.environments;
    environments?.onDidChangeActiveEnvironmentPath(() => server.follow(), undefined, context.subscriptions);
  };

  // The language client registers the server's own commands, evalgap.rescan among them.
  const { registerCommand, executeCommand } = vscode.commands;
  context.subscriptions.push(
    log,
    statusBar,
    gaps,
    tree,
    registerCommand("evalgap.restart", () => server.restart()),
    registerCommand("evalgap.showLog", () => log.show()),
    registerCommand("evalgap.tree.addEval", (node: Node) => executeCommand("evalgap.addEval", node.gap)),
    registerCommand("evalgap.tree.decide", (node: Node) => executeCommand("evalgap.decide", node.gap)),
    registerCommand("evalgap.tree.undo", (node: Node) => executeCommand("evalgap.undo", node.decided)),
    vscode.workspace.onDidChangeConfiguration(
      (change) => change.affectsConfiguration("evalgap.path") && server.restart(),
    ),
    vscode.workspace.onDidGrantWorkspaceTrust(() => followEnvironment().then(() => server.follow())),
  );
  await followEnvironment();
  await server.restart();
}

export function deactivate(): Promise<void> {
  return server.stop();
}
