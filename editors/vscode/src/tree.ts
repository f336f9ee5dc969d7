// The side bar's two views: the gaps, and the agents with their units and outcomes.

import * as vscode from "vscode";
import type { Node, Severity, State, Status } from "./protocol";
import { counts } from "./statusBar";

type Icon = [name: string, color?: string];

// Only a gap that awaits a decision gets a colour of warning.
const ICONS: Record<State, Icon> = {
  folder: ["root-folder"],
  group: ["hubot"],
  covered: ["pass", "testing.iconPassed"],
  partially_covered: ["dash", "disabledForeground"],
  potentially_uncovered: ["dash", "disabledForeground"],
  unavailable: ["question", "disabledForeground"],
  problem: ["report"],
};
const GAP_ICONS: Record<Severity, Icon> = {
  high: ["error", "editorError.foreground"],
  medium: ["warning", "editorWarning.foreground"],
  low: ["info", "editorInfo.foreground"],
};

export class Tree implements vscode.TreeDataProvider<Node>, vscode.Disposable {
  private readonly changed = new vscode.EventEmitter<void>();
  readonly onDidChangeTreeData = this.changed.event;
  protected readonly view: vscode.TreeView<Node>;

  constructor(
    id: string,
    private readonly roots: () => Promise<Node[]>,
  ) {
    this.view = vscode.window.createTreeView(id, { treeDataProvider: this, showCollapseAll: true });
  }

  /** VS Code asks for the nodes only while the view is visible. */
  show(_: Status): void {
    this.changed.fire();
  }

  showFault(_: string): void {
    this.changed.fire();
  }

  getChildren(node?: Node): Node[] | Promise<Node[]> {
    return node ? node.children : this.roots();
  }

  getTreeItem(node: Node): vscode.TreeItem {
    const { None, Collapsed, Expanded } = vscode.TreeItemCollapsibleState;
    const folding = !node.children.length ? None : isGroup(node) ? Expanded : Collapsed;
    const item = new vscode.TreeItem(node.label, folding);
    const [icon, color] = iconOf(node);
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

/** The first view, which also carries the counts and says why the side bar is empty. */
export class GapList extends Tree {
  show(status: Status): void {
    this.view.badge = { value: status.gaps, tooltip: counts(status) };
    this.view.message = status.errors.join("\n") || whyEmpty(status);
    super.show(status);
  }

  showFault(message: string): void {
    this.view.badge = { value: 0, tooltip: "" };
    this.view.message = message;
    super.showFault(message);
  }
}

function isGroup(node: Node): boolean {
  return node.state === "folder" || node.state === "group";
}

function iconOf(node: Node): Icon {
  if (node.decided) return [node.gap ? "bookmark" : "eye-closed"];
  if (!node.severity || isGroup(node)) return ICONS[node.state];
  const [name, color] = GAP_ICONS[node.severity];
  return [node.certain ? name : "question", color];
}

function whyEmpty(status: Status): string | undefined {
  if (status.gaps || status.unconfirmed || status.deferred) return undefined;
  if (status.scanning) return "Scanning…";
  if (status.behaviors) return "No gap to show.";
  return "No agent code was recognised here. Run `evalgap doctor` to see what was read.";
}
