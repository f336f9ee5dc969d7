// Finds the evalgap program.

import { constants } from "node:fs";
import { access, stat } from "node:fs/promises";
import { homedir } from "node:os";
import path from "node:path";
import { PVSC_EXTENSION_ID, PythonExtension } from "@vscode/python-extension";
import * as vscode from "vscode";

const PROGRAM = process.platform === "win32" ? "evalgap.exe" : "evalgap";

/** The user's own choice. Its scope is `machine`, so VS Code ignores a workspace's value. */
export function configuredProgram(): string {
  const setting = vscode.workspace.getConfiguration("evalgap").get("path", "");
  return setting.trim().replace(/^~(?=[/\\])/, homedir);
}

/** In a remote window, a machine's settings are not among the user's. */
export async function openPathSetting(): Promise<void> {
  const command = vscode.env.remoteName ? "openRemoteSettings" : "openSettings";
  await vscode.commands.executeCommand(`workbench.action.${command}`, { query: "evalgap.path" });
}

export async function findProgram(): Promise<string | undefined> {
  const configured = configuredProgram();
  const folders = configured ? [] : [...(await environmentFolders()), ...pathFolders()];
  const candidates = [configured, ...folders.map((folder) => path.join(folder, PROGRAM))];
  // A relative path could lead into the workspace.
  for (const candidate of candidates.filter((each) => path.isAbsolute(each))) {
    if (await isExecutable(candidate)) return candidate;
  }
  return undefined;
}

/** The Python extension, unless the folder is untrusted: it could hold the selected environment. */
export async function pythonExtension(): Promise<PythonExtension | undefined> {
  if (!vscode.workspace.isTrusted || !vscode.extensions.getExtension(PVSC_EXTENSION_ID)) return undefined;
  return PythonExtension.api().catch(() => undefined);
}

async function environmentFolders(): Promise<string[]> {
  const environments = (await pythonExtension())?.environments;
  if (!environments) return [];
  const selected = environments.getActiveEnvironmentPath(vscode.workspace.workspaceFolders?.[0]);
  const interpreter = (await environments.resolveEnvironment(selected))?.executable.uri?.fsPath;
  if (!interpreter) return [];
  // On Windows, conda and system installs keep scripts one folder below the interpreter.
  return [path.dirname(interpreter), path.join(path.dirname(interpreter), "Scripts")];
}

function pathFolders(): string[] {
  return (process.env.PATH ?? "").split(path.delimiter);
}

async function isExecutable(file: string): Promise<boolean> {
  try {
    await access(file, constants.X_OK);
    return (await stat(file)).isFile();
  } catch {
    return false;
  }
}
