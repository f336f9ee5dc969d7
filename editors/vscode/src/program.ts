// Finds the evalgap program, and Python.

import { constants } from "node:fs";
import { access, stat } from "node:fs/promises";
import { homedir } from "node:os";
import path from "node:path";
import { PVSC_EXTENSION_ID, PythonExtension } from "@vscode/python-extension";
import * as vscode from "vscode";

const PYTHONS = ["python3", "python", "py", "python3.14", "python3.13", "python3.12", "python3.11"];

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

/** `own` is where the extension's own copy would be, which is the last resort. */
export async function findProgram(own: string): Promise<string | undefined> {
  const configured = configuredProgram();
  if (configured) return (await executables([configured]))[0];
  const folders = [...scriptFolders(await selectedPython()), ...pathFolders()];
  return (await executables([...folders.map((folder) => programIn(folder, "evalgap")), own]))[0];
}

/** The selected interpreter, then those on PATH. */
export async function findPythons(): Promise<string[]> {
  const onPath = PYTHONS.flatMap((name) => pathFolders().map((folder) => programIn(folder, name)));
  return executables([(await selectedPython()) ?? "", ...onPath]);
}

export function programIn(folder: string, name: string): string {
  return path.join(folder, process.platform === "win32" ? `${name}.exe` : name);
}

/** The Python extension, unless the folder is untrusted: it could hold the selected environment. */
export async function pythonExtension(): Promise<PythonExtension | undefined> {
  if (!vscode.workspace.isTrusted || !vscode.extensions.getExtension(PVSC_EXTENSION_ID)) return undefined;
  return PythonExtension.api().catch(() => undefined);
}

export async function selectedPython(
  folder = vscode.workspace.workspaceFolders?.[0],
): Promise<string | undefined> {
  const environments = (await pythonExtension())?.environments;
  const selected = await environments?.resolveEnvironment(environments.getActiveEnvironmentPath(folder));
  return selected?.executable.uri?.fsPath;
}

/** On Windows, conda and system installs keep scripts one folder below the interpreter. */
export function scriptFolders(python: string | undefined): string[] {
  return python ? [path.dirname(python), path.join(path.dirname(python), "Scripts")] : [];
}

function pathFolders(): string[] {
  return (process.env.PATH ?? "").split(path.delimiter);
}

async function executables(candidates: string[]): Promise<string[]> {
  // A relative path could lead into the workspace.
  const found = await Promise.all(candidates.map((each) => path.isAbsolute(each) && isExecutable(each)));
  return candidates.filter((_, index) => found[index]);
}

async function isExecutable(file: string): Promise<boolean> {
  try {
    await access(file, constants.X_OK);
    return (await stat(file)).isFile();
  } catch {
    return false;
  }
}
