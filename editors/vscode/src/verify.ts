// Runs `evalgap verify`, and so the project's evals. The language server runs nothing, so this starts here.

import path from "node:path";
import * as vscode from "vscode";
import { asText, job } from "./job";
import { scriptFolders, selectedPython } from "./program";

let isRunning = false;

export async function verify(program: string | undefined, log: vscode.LogOutputChannel): Promise<void> {
  // A key binding or another extension could call the command while its menus are hidden.
  if (!vscode.workspace.isTrusted || !program) return;
  if (isRunning) return void vscode.window.showInformationMessage("evalgap is verifying already.");
  isRunning = true;
  try {
    const folder = await chooseFolder();
    if (folder && (await vscode.workspace.saveAll())) await verifyIn(folder, program, log);
  } finally {
    isRunning = false;
  }
}

async function chooseFolder(): Promise<vscode.WorkspaceFolder | undefined> {
  const folders = vscode.workspace.workspaceFolders ?? [];
  if (folders.length === 1) return folders[0];
  return vscode.window.showWorkspaceFolderPick({ placeHolder: "Whose evals should run?" });
}

async function verifyIn(folder: vscode.WorkspaceFolder, program: string, log: vscode.LogOutputChannel) {
  const python = await selectedPython(folder);
  const configured = vscode.workspace.getConfiguration("evalgap", folder).get<string[]>("verifyCommand", []);
  const command = configured.length || !python ? configured : [python, "-m", "pytest"];
  // As in a terminal with that environment active.
  const env = { ...process.env, PATH: [...scriptFolders(python), process.env.PATH].join(path.delimiter) };
  const summary = await job("Verifying", log, (run) =>
    run([program, "verify", "--", ...command], { cwd: folder.uri.fsPath, env }),
  );
  if (summary === undefined) return;
  await vscode.commands.executeCommand("evalgap.rescan");
  void tell(summary, log);
}

async function tell(summary: string, log: vscode.LogOutputChannel): Promise<void> {
  if (await vscode.window.showInformationMessage(asText(summary), "Show Log")) log.show();
}
