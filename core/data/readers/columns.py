"""Which columns of a table are labels, which give the split, and which are neither."""

import re
from collections.abc import Sequence

import pandas as pd

from ...errors import InputError
from ...values import word
from ..labelled import Columns, choose, class_name, split_in

SPLIT = r"(data_?|eval_?)?(split|partition)"
MAYBE_SPLIT = r"(data_?|sub)?set|usage|phase|stage"
FLAG = r"(is_?)?(?P<split>train(ing)?|val(id(ation)?)?|test(ing)?)(_(image|set))?"
NO_LABEL = r"(k|cv)?_?fold(_id)?"
NUMBERING = r"(.*_)?(id|index|idx)|unnamed.*"
SWITCHES = {"1": True, "true": True, "yes": True, "0": False, "false": False, "no": False}


def _splits(title: str, cells: pd.Series, where: str) -> pd.Series | None:
    """Each row's split, if this column gives it."""
    name, counts = word(title), cells.value_counts()
    texts = {cell: class_name(cell).lower() for cell in counts.index[:20]}
    found = {cell: split_in(str(cell)) for cell in texts}
    declared = re.fullmatch(SPLIT, name)
    if all(found.values()) and (
        declared or re.fullmatch(MAYBE_SPLIT, name) or len({*found.values()}) > 1
    ):
        return cells.map(found)
    flag = re.fullmatch(FLAG, name)
    if flag and {*texts.values()} <= {*SWITCHES}:
        marked = cells.map({cell: SWITCHES[text] for cell, text in texts.items()})
        split = split_in(flag["split"])
        # One class among several columns of 0 and 1 may be called `train`.
        if name != "train" or marked.mean() > 0.5:
            return marked.map({True: split, False: "test" if split == "train" else "train"})
    if declared and {*texts.values()} == {"0", "1", "2"} and texts[counts.index[0]] == "0":
        return cells.map(
            {cell: ("train", "val", "test")[int(text)] for cell, text in texts.items()}
        )
    if declared or (re.fullmatch(MAYBE_SPLIT, name) and any(found.values())):
        line = cells.index[cells.map(found).isna()][0]
        raise InputError(
            f"{where}, line {line}: '{cells[line]}' is not train, val or test. Write those words "
            f"in '{title}', or name that column in `labels` if it is one."
        )
    return None


def sort_columns(
    table: pd.DataFrame, wanted: Sequence[str] | None, where: str
) -> tuple[Columns, list[str], list[str]]:
    """The labels, each row's split, and notes on what was taken how. Rows are indexed by line."""
    asked, labels, notes = {name.lower() for name in wanted or ()}, {}, []
    splits = pd.Series("train", table.index)
    for title, cells in table.items():
        if title.lower() in asked:
            labels[title] = cells
        elif (given := _splits(title, cells, where)) is not None:
            if ((splits != "train") & (given != "train") & (splits != given)).any():
                raise InputError(f"{where}: '{title}' and an earlier column give different splits")
            splits = splits.where(given == "train", given)
            meaning = dict(zip(cells, given, strict=True))
            notes.append(
                f"The column {title} gives the split: "
                f"{', '.join(f'{k} is {v}' for k, v in sorted(meaning.items()))}."
            )
        elif re.fullmatch(NO_LABEL, word(title)) or (
            re.fullmatch(NUMBERING, word(title)) and cells.is_unique
        ):
            notes.append(f"The column {title} is no label, and is skipped.")
        else:
            labels[title] = cells
    chosen = choose(labels, wanted, where)
    for title in chosen:
        _check_labels(title, table[title], where)
    return {title: table[title].tolist() for title in chosen}, splits.tolist(), notes


def _check_labels(title: str, cells: pd.Series, where: str) -> None:
    spellings: dict[str, str] = {}
    for line, cell in cells.drop_duplicates().items():
        if cell == "":
            raise InputError(f"{where}, line {line}: '{title}' is empty")
        if cell == "NA":
            raise InputError(
                f"{where}, line {line}: NA may mean that '{title}' is missing. If it is a class, "
                "rename it."
            )
        other = spellings.setdefault(cell.lower(), cell)
        if other != cell and len(cell) > 1 and cell.lower() not in ("true", "false"):
            raise InputError(f"{where}, line {line}: '{cell}' is also written '{other}'. Pick one.")
