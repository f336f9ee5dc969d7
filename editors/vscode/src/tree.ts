// The side bar: agents, their units, and each unit's outcomes.

import * as vscode from "vscode";
import type { Node, State, Status } from "./protocol";

const ICONS: Record<State, [name: string, color?: string]> = {
  group: ["hubot"],
  covered: ["pass", "testing.iconPassed"],
  partially_covered: ["circle-large-outline", "editorWarning.foreground"],
  potentially_uncovered: ["circle-slash", "editorWarning.foreground"],
  unavailable: ["question"],
  problem: ["error", "editorError.foreground"],
};

export class Tree implements vscode.TreeDataProvider<Node>, vscode.Disposable {
  private readonly changed = new vscode.EventEmitter<void>();
  readonly onDidChangeTreeData = this.changed.event;
  private readonly view = vscode.window.createTreeView("evalgap.behaviors", {
    treeDataProvider: this,
    showCollapseAll: true,
  });

  constructor(private readonly roots: () => Promise<Node[]>) {}

  /** VS Code asks for the nodes only while the view is visible. */
  show(status: Status): void {
    this.view.badge = { value: status.gaps, tooltip: `Eval gaps: ${status.gaps}` };
    this.view.message = status.errors.join("\n") || (status.behaviors ? undefined : whyEmpty(status));
    this.changed.fire();
  }

  showFault(message: string): void {
    this.view.badge = { value: 0, tooltip: "" };
    this.view.message = message;
    this.changed.fire();
  }

  getChildren(node?: Node): Node[] | Promise<Node[]> {
    return node ? node.children : this.roots();
  }

  getTreeItem(node: Node): vscode.TreeItem {
    const { None, Collapsed, Expanded } = vscode.TreeItemCollapsibleState;
    const folding = !node.children.length ? None : node.state === "group" ? Expanded : Collapsed;
    const [icon, color] = node.decided && !node.gap ? ["eye-closed"] : ICONS[node.state];
    const item = new vscode.TreeItem(node.label, folding);
    item.id = node.id;
    item.description = node.detail;
    item.tooltip = node.tooltip;
    item.iconPath = new vscode.ThemeIcon(icon, color ? new vscode.ThemeColor(color) : undefined);
    item.contextValue = [node.gap && "gap", node.decided && "decided"].filter(Boolean).join(" ");
    if (node.location) {
      const { start, end } = node.location.range;
      const selection = new vscode.Range(start.line, start.character, end.line, end.character);
      const uri = vscode.Uri.parse(node.location.uri);
      item.command = { title: "Open", command: "vscode.open", arguments: [uri, { selection }] };
    }
    return item;
  }

  dispose(): void {
    this.view.dispose();
    this.changed.dispose();
  }
}

function whyEmpty(status: Status): string {
  return status.scanning
    ? "Scanning…"
    : "No agent code was recognised here. Run `evalgap doctor` to see what was read.";
}
