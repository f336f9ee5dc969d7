"""Code lenses: the line above each unit that says how much of it is verified."""

from lsprotocol import types

from evalgap_server.lsp.commands import SHOW_EVALS
from evalgap_server.lsp.verdicts import tally
from evalgap_server.lsp.view import View


def lenses(view: View, path: str) -> list[types.CodeLens]:
    if not view.settings.codeLens:
        return []
    return [
        types.CodeLens(
            place,
            types.Command(
                f"evalgap: {tally(view.snapshot, unit)}",
                command=SHOW_EVALS,
                arguments=[{"uri": view.uri(path), "unit_id": unit.id}],
            ),
        )
        for unit in view.snapshot.behaviors.get(path, ())
        if unit.is_invocation and (place := view.placer(path).range(unit.anchor))
    ]
