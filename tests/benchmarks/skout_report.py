"""Prints Skout Scan 0.1.9's verdicts on a folder in evalgap's JSON shape. Run it with Skout's Python."""

import json
import sys
from pathlib import Path

from agentguard.extractors import extract_behaviors, parse_eval_artifacts
from agentguard.findings.selection import select_findings
from agentguard.matchers import match_behaviors_to_evals
from agentguard.scanners import scan_repository


def describe(behavior, status):
    place = behavior.evidence[0]
    return {
        "id": behavior.behavior_id,
        "status": status[behavior.behavior_id],
        "path": place.source_file,
        "line": place.start_line or 0,
        "end_line": place.end_line or 0,
    }


def report(root):
    files = scan_repository(root)
    extracted = extract_behaviors(files)
    behaviors = extracted.behaviors
    evals = parse_eval_artifacts(
        files,
        known_tool_names={each.subject for each in behaviors if each.behavior_type == "tool_invocation"},
        known_agent_names={each.subject for each in behaviors if each.source_type == "pydantic_ai_agent"},
    )
    matched = match_behaviors_to_evals(extracted, evals)
    status = {each.behavior_id: each.coverage_status or "unavailable" for each in matched.assessments}
    findings = select_findings(extracted, matched).findings
    return {
        "behaviors": [describe(behavior, status) for behavior in behaviors],
        "findings": [{"behavior_ids": [finding.behavior_id]} for finding in findings],
    }


if __name__ == "__main__":
    json.dump(report(Path(sys.argv[1])), sys.stdout)
