"""Takes all the suggestions of one kind for a repository."""

import re
from pathlib import Path

from evalgap.files import Disk
from evalgap.suggestions import offers, suggest
from evalgap.workspace import Workspace

FIXTURES = Path(__file__).parents[2] / "fixtures" / "agents"
WIRING, CHOICES, SWEEPS = "offline eval", "Add an eval", "Sweep"


def with_drafts(root, titles):
    """Writes each whose title fits. Gives those, and the analysis before and after."""
    workspace, written, taken = Workspace(Disk(root)), [], set()
    before = workspace.analyse()
    while True:
        analysis = workspace.analyse()
        offered = ((gap, title) for gap in analysis.gaps for title in offers(analysis, gap))
        fitting = (
            each for each in offered if re.search(titles, each[1]) and (each[0].id, each[1]) not in taken
        )
        if (chosen := next(fitting, None)) is None:
            return written, before, analysis
        gap, title = chosen
        taken.add((gap.id, title))
        for each in suggest(workspace, analysis, gap):
            if each.title == title:
                (root / each.path).parent.mkdir(exist_ok=True)
                (root / each.path).write_text(each.text, encoding="utf-8")
                workspace.refresh([each.path])
                written.append(each)
