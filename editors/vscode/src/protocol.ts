// What evalgap's server adds to LSP. docs/editors.md describes it.

import { type Location, NotificationType, RequestType } from "vscode-languageclient";

export interface Status {
  scanning: boolean;
  /** Findings that await a decision. */
  gaps: number;
  /** Likewise the high gaps that would be findings but for a doubt. */
  unconfirmed: number;
  /** Gaps that are marked as needing an eval, or for later. */
  deferred: number;
  behaviors: number;
  /** Behaviours that could not be assessed. */
  unavailable: number;
  /** Places that could not be read. */
  unreadable: number;
  /** Faults that stop a scan, such as a bad config. */
  errors: string[];
}

/** Names a finding to the server's commands. */
export interface Target {
  uri: string;
  finding_id: string;
}

export type State =
  "folder" | "group" | "covered" | "partially_covered" | "potentially_uncovered" | "unavailable" | "problem";

export type Severity = "high" | "medium" | "low";

export interface Node {
  id: string;
  label: string;
  detail: string;
  tooltip: string;
  state: State;
  location: Location | null;
  /** The finding here, if it is shown. */
  gap: Target | null;
  /** The finding here, if it has a decision. */
  decided: Target | null;
  children: Node[];
  /** Of the worst gap, here or below, that has a diagnostic and awaits a decision. */
  severity: Severity | null;
  /** Whether that gap is. */
  certain: boolean;
}

export interface OutlineParams {
  /** Asks for one node for each diagnostic, in place of the tree. */
  gapsOnly?: boolean;
}

export interface Question {
  prompt: string;
  /** Empty when the answer is free text. */
  choices: string[];
}

export const statusChanged = new NotificationType<Status>("evalgap/status");
export const outline = new RequestType<OutlineParams, Node[], void>("evalgap/outline");
export const ask = new RequestType<Question, string | null, void>("evalgap/ask");
