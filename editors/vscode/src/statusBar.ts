// The count of gaps in the status bar.

import * as vscode from "vscode";
import type { Status } from "./protocol";

export class StatusBar implements vscode.Disposable {
  private readonly item = vscode.window.createStatusBarItem("evalgap.status", vscode.StatusBarAlignment.Left);

  constructor() {
    this.item.name = "evalgap";
  }

  show(status: Status): void {
    if (status.errors.length) return this.showFault(status.errors.join("\n"), "evalgap.showLog");
    if (status.scanning) return this.set("$(sync~spin) evalgap", "Scanning for eval gaps");
    // Most Python projects hold no agent, and should not hear of evalgap.
    if (!status.behaviors) return this.item.hide();
    const doubts = [
      status.unavailable && `${count(status.unavailable, "behaviour")} could not be assessed`,
      status.unreadable && `${count(status.unreadable, "place")} could not be read`,
    ].filter(Boolean);
    const icon =
      status.gaps || status.deferred ? "beaker" : doubts.length || status.unconfirmed ? "question" : "pass";
    const summary = `${count(status.gaps, "gap")} in ${count(status.behaviors, "behaviour")}`;
    this.set(`$(${icon}) ${counts(status)}`, [summary, ...doubts].join("\n"));
  }

  showFault(message: string, command: string): void {
    this.set("$(error) evalgap", message, command);
  }

  dispose(): void {
    this.item.dispose();
  }

  private set(text: string, tooltip: string, command = "evalgap.gaps.focus"): void {
    Object.assign(this.item, { text, tooltip, command });
    this.item.show();
  }
}

/** Such as "5 eval gaps, 2 unconfirmed". */
export function counts({ gaps, unconfirmed, deferred }: Status): string {
  const rest = [unconfirmed && `${unconfirmed} unconfirmed`, deferred && `${deferred} for later`];
  return [count(gaps, "eval gap"), ...rest.filter(Boolean)].join(", ");
}

function count(number: number, noun: string): string {
  return `${number} ${noun}${number === 1 ? "" : "s"}`;
}
