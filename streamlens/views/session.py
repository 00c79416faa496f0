"""The one set-up call of a notebook."""

import ast
from collections.abc import Mapping
from typing import Any

from streamlens.bundle import load
from streamlens.options import Options, check_names
from streamlens.result import Result, diagnose
from streamlens.shipped import sample_data
from streamlens.views.figures import Rendering, render

PARAMETERS = ("bundle", *Options.__dataclass_fields__)
INJECTED = "# Parameters\n"


class Session:
    """The result of the latest `setup`, so that a report need not load its bundle a second time."""

    result: Result | None = None


def setup(namespace: Mapping[str, Any]) -> Result:
    """Load and diagnose the bundle that a notebook's parameters name. Call it as `sl.setup(globals())`.

    papermill only warns of a misspelt parameter and carries on with the defaults, so its injected cell is checked here.
    That cell is also the one sign of a headless run, whose charts must be images.
    """
    import altair

    cells = list(namespace.get("In", ()))
    injected = [place for place, cell in enumerate(cells) if cell.startswith(INJECTED)]
    if injected:
        own = {name for cell in cells[: injected[0]] for name in _assigned(cell)}
        check_names(_assigned(cells[injected[-1]]), dict.fromkeys([*PARAMETERS, *sorted(own)]), "parameter")
    Rendering.static = bool(injected)
    altair.renderers.register("streamlens", render)
    altair.renderers.enable("streamlens")
    options = {name: namespace.get(name) for name in PARAMETERS[1:]}
    paths = namespace.get("bundle")
    Session.result = result = diagnose(load(sample_data() if paths is None else paths, **options))
    if paths is None:
        result.assumptions.insert(0, "No bundle was named, so this is streamlens's own sample data.")
    return result


def _assigned(cell: str) -> list[str]:
    try:
        tree = ast.parse(cell)
    except SyntaxError:
        return []
    return [node.id for node in ast.walk(tree) if isinstance(node, ast.Name) and isinstance(node.ctx, ast.Store)]
