// Runs programs that take a while, under a progress notice that can cancel them.

import { spawn, type SpawnOptions } from "node:child_process";
import { once } from "node:events";
import { createInterface } from "node:readline";
import * as vscode from "vscode";

/** Gives the last line that the program printed. If it fails, throws the last line of its errors. */
export type Run = (command: string[], options: SpawnOptions) => Promise<string>;

/** Shows a failure, and gives undefined after one or after cancelling. */
export async function job<T>(
  title: string,
  log: vscode.LogOutputChannel,
  work: (run: Run) => Promise<T>,
): Promise<T | undefined> {
  const notice = { title, location: vscode.ProgressLocation.Notification, cancellable: true };
  return vscode.window.withProgress(notice, async (progress, token) => {
    const run: Run = async ([program, ...args], options) => {
      if (token.isCancellationRequested) throw new vscode.CancellationError();
      log.info(`Running ${[program, ...args].join(" ")}`);
      const child = spawn(program, args, {
        ...options,
        stdio: ["ignore", "pipe", "pipe"],
        windowsHide: true,
      });
      const last = { stdout: "", stderr: "" };
      for (const stream of ["stdout", "stderr"] as const) {
        createInterface({ input: child[stream] }).on("line", (line) => {
          log.info(line);
          if (!line.trim()) return;
          last[stream] = line;
          progress.report({ message: asText(line) });
        });
      }
      const stop = () => child.kill("SIGINT");
      const cancelling = token.onCancellationRequested(stop);
      process.on("exit", stop);
      const [code] = await once(child, "close").finally(() => {
        cancelling.dispose();
        process.off("exit", stop);
      });
      if (code !== 0) throw new Error(last.stderr || last.stdout || `${program} exited with ${code}`);
      return last.stdout;
    };
    try {
      return await work(run);
    } catch (error) {
      if (!token.isCancellationRequested)
        void showFailure(`${title} failed. ${(error as Error).message}`, log);
      return undefined;
    }
  });
}

/** A notice makes links of `[words](command:…)`, and a program's output must not run a command. */
export function asText(output: string): string {
  return output.replaceAll("](", "]\u200b(");
}

async function showFailure(message: string, log: vscode.LogOutputChannel): Promise<void> {
  if (await vscode.window.showErrorMessage(asText(message), "Show Log")) log.show();
}
