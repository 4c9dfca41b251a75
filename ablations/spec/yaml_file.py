"""From a sweep's name or file to plain data, within limits."""

from pathlib import Path
from typing import Any

import yaml

from ...core.errors import InputError, suggest
from ...core.models.family import default_model
from ...core.values import word

MAX_BYTES = 256_000
MAX_NODES = 200_000  # counting an anchor each time that it is used
MAX_DEPTH = 20


def built_in() -> dict[str, Path]:
    here = Path(__file__).parents[1]
    named = {path.stem: path for path in sorted(here.glob("sweeps/*.yaml"))}
    return {default_model(): here.parent / "sweep.yaml"} | named


def locate(source: str) -> Path:
    path = Path(source) if Path(source).is_file() else built_in().get(source.lower())
    if path is None:
        hint = (
            "`condlab init` writes one." if source == "sweep.yaml" else suggest(source, built_in())
        )
        raise InputError(f"there is no sweep file or built-in sweep '{source}'. {hint}")
    return path


def read(path: Path) -> Any:
    if path.stat().st_size > MAX_BYTES:
        raise InputError(f"it is larger than the limit of {MAX_BYTES:,} bytes")
    try:
        return parse(path.read_text(encoding="utf-8-sig"))
    except UnicodeError:
        raise InputError("it is not UTF-8 text; save it as that") from None


def parse(text: str) -> Any:
    text = text.replace("\N{NO-BREAK SPACE}", " ")  # as pasted from a web page
    if text.lstrip().startswith("{"):  # JSON is YAML, but for its tabs
        text = text.replace("\t", " ")
    try:
        root = yaml.compose(text, yaml.SafeLoader)
        if root:
            _check(root)
        return yaml.safe_load(text)
    except RecursionError:
        raise InputError(f"it is nested deeper than {MAX_DEPTH} levels") from None
    except yaml.MarkedYAMLError as error:
        line = f"line {error.problem_mark.line + 1}: " if error.problem_mark else ""
        hint = " Indent with spaces, not tabs." if "\\t" in str(error.problem) else ""
        raise InputError(f"{line}not valid YAML: {error.problem}.{hint}") from None
    except InputError:
        raise
    except (yaml.YAMLError, ValueError) as error:
        raise InputError(f"not valid YAML: {error}") from None


def _check(root: yaml.Node) -> None:
    """Refuses repeated keys, of which YAML would keep the last in silence, and huge expansions."""
    waiting, count = [(root, 0)], 0
    while waiting:
        node, depth = waiting.pop()
        children = node.value if isinstance(node, yaml.SequenceNode) else []
        if isinstance(node, yaml.MappingNode):
            seen = set()
            for key, value in node.value:
                name = word(str(key.value))
                if name in seen and name != "<<":
                    raise InputError(
                        f"line {key.start_mark.line + 1}: '{key.value}' is given twice; keep one"
                    )
                seen.add(name)
                children += [key, value]
        if depth > MAX_DEPTH:
            raise InputError(f"it is nested deeper than {MAX_DEPTH} levels")
        count = count + len(children)
        if count > MAX_NODES:
            raise InputError(f"it expands to more than {MAX_NODES:,} values")
        waiting += [(child, depth + 1) for child in children]


def section(given: Any, where: str, known: tuple[str, ...]) -> dict[str, Any]:
    """A mapping with its keys in their one spelling, and none that is unknown."""
    if not isinstance(given, dict):
        raise InputError(f"{where} should be a mapping with keys such as '{known[0]}'")
    for key in given:
        if word(key) not in known:
            raise InputError(
                f"{where} has the unknown key '{key}'. {suggest(word(str(key)), known)}"
            )
    return {word(key): value for key, value in given.items()}
