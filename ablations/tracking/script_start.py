"""What has to be noted when a script imports `record`, which is before it trains."""

import ast
import inspect
import json
import os
import sys
from dataclasses import dataclass
from pathlib import Path

from ...core.user_code import audit
from ...core.user_code.code import Code
from ...core.user_code.importing import read_script, users_modules
from ...core.user_code.workspace import Workspace


@dataclass
class AgentStart:
    """The script as W&B's agent started it. It may be edited, or change its folder, later on."""

    code: Code
    workspace: Workspace
    parameters: Path


def _makes_a_call(node: ast.AST) -> bool:
    """As it is executed. The body of a function is not."""
    if isinstance(node, ast.If) and ast.unparse(node.test) == "__name__ == '__main__'":
        return False
    parts = list(ast.iter_child_nodes(node))
    if isinstance(node, ast.FunctionDef | ast.AsyncFunctionDef):
        parts = [part for part in parts if part not in node.body]
    return isinstance(node, ast.Call) or any(map(_makes_a_call, parts))


def _has_called_nothing() -> bool:
    """Whether the script and its modules have so far only imported and defined things."""
    frames = [one for one in inspect.stack(0) if one.frame.f_globals.get("__name__") == "__main__"]
    if len(frames) != 1:
        return False
    statements = ast.parse(Path(frames[0].filename).read_bytes()).body
    *done, current = [one for one in statements if one.lineno <= frames[0].lineno]
    for file in filter(None, (sys.modules[name].__file__ for name in users_modules())):
        done += ast.parse(Path(file).read_bytes()).body
    return isinstance(current, ast.Import | ast.ImportFrom) and not any(map(_makes_a_call, done))


def begin() -> AgentStart | None:
    """Follows the files that the script reads from now on, unless a local sweep already does."""
    file = Path(getattr(sys.modules["__main__"], "__file__", "")).absolute()
    if audit.is_following() or not (file.is_file() and "WANDB_SWEEP_PARAM_PATH" in os.environ):
        return None
    start, in_time = None, _has_called_nothing()
    if audit.LOG not in os.environ:
        code = read_script(file, [], Path.cwd())
        parameters = Path(os.environ["WANDB_SWEEP_PARAM_PATH"]).absolute()
        start = AgentStart(code, Workspace({"model": code}), parameters)
        os.environ.update(start.workspace.variables)
    if not in_time:
        with Path(os.environ[audit.LOG]).open("a") as log:
            log.write(json.dumps(audit.MISSED) + "\n")
    audit.follow()
    return start
