"""Which columns of a table are labels, which give the split, and which are neither."""

import re
from collections.abc import Sequence

import pandas as pd

from ...errors import InputError
from ...values import word
from ..labelled import UNLABELLED, Columns, choose, class_name, split_in, split_name

SPLIT = r"(data_?|eval_?)?(split|partition)"
SET = r"(data_?|sub)?set|usage"
MAYBE_SPLIT = rf"{SET}|phase|stage"
FLAG = r"(is_?)?(?P<split>train(ing)?|val(id(ation)?)?|test(ing)?)(_(image|img|set))?|is_?hold_?out"
NO_LABEL = r"(k|cv)?_?fold(_id)?"
NUMBERING = r"(.*_)?(id|index|idx)|unnamed.*"
SWITCHES = {"1": True, "true": True, "yes": True, "0": False, "false": False, "no": False}


def _splits(title: str, cells: pd.Series, where: str, may_be_label: bool) -> pd.Series | None:
    """Each row's split, if this column gives it."""
    name, counts = word(title), cells.value_counts()
    texts = {cell: class_name(cell).lower() for cell in counts.index[:20]}
    found = {cell: split_in(str(cell)) for cell in texts}
    declared, plain = re.fullmatch(SPLIT, name), {split_name(text) for text in texts.values()}
    if all(found.values()) and (
        declared or re.fullmatch(MAYBE_SPLIT, name) or (all(plain) and len(plain) > 1)
    ):
        return cells.map(found)
    listed = [split_name(part) for part in re.split("[_/]", name)]  # as in Train_Val_Test
    for first in (0, 1) if all(listed) and len(listed) == 3 else ():
        numbered = {str(first + index): split for index, split in enumerate(listed)}
        if {*texts.values()} == {*numbered}:
            return cells.map({cell: numbered[text] for cell, text in texts.items()})
    flag = re.fullmatch(FLAG, name)
    if flag and {*texts.values()} <= {*SWITCHES}:
        marked = cells.map({cell: SWITCHES[text] for cell, text in texts.items()})
        split = split_in(flag["split"] or "test")
        return marked.map({True: split, False: "test" if split == "train" else "train"})
    if declared and {*texts.values()} == {"0", "1", "2"} and texts[counts.index[0]] == "0":
        return cells.map(
            {cell: ("train", "val", "test")[int(text)] for cell, text in texts.items()}
        )
    coded = (all(listed) and listed[1:]) or re.fullmatch(SET, name)
    if coded and may_be_label and {*texts.values()} <= {*"0123"}:
        raise InputError(
            f"{where}: '{title}' may be a label, or give the split in numbers. Write train, val "
            "and test in it, or name the label columns with the setting `labels`."
        )
    if declared or (re.fullmatch(MAYBE_SPLIT, name) and any(found.values())):
        line = cells.index[cells.map(found).isna()][0]
        raise InputError(
            f"{where}, line {line}: '{cells[line]}' is not train, val or test. Write those words "
            f"in '{title}', or name that column in `labels` if it is one."
        )
    return None


def _one_hot(table: pd.DataFrame) -> bool:
    """Then a column named `train` is one of the classes."""
    switches = table.apply(lambda cells: cells.str.lower().map(SWITCHES))
    return (
        len(table.columns) > 2
        and switches.notna().all(axis=None)
        and (switches.sum(axis=1) == 1).all()
    )


def sort_columns(
    table: pd.DataFrame,
    wanted: Sequence[str] | None,
    where: str,
    *,
    unlabelled: pd.Series | None = None,
    typed: bool = True,
) -> tuple[Columns, list[str], list[str]]:
    """The labels, each row's split, and notes on what was taken how. Rows are indexed by line.

    There are no labels if no row has any. `typed` cells may have NA for one that is missing.
    """
    if len({title.lower() for title in table}) < len(table.columns):
        raise InputError(f"{where}: two columns have the same title: {list(table)}")
    classes = "train" in map(word, table) and _one_hot(table)
    asked, labels, notes = {name.lower() for name in (table if classes else wanted or ())}, {}, []
    splits = pd.Series("train", table.index)
    for title, cells in table.items():
        if title.lower() in asked:
            labels[title] = cells
        elif (given := _splits(title, cells, where, not wanted)) is not None:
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
    varied = {title: cells for title, cells in labels.items() if cells.nunique() > 1}
    if not wanted and varied and not classes and unlabelled is None:  # a shard may have one class
        for title in [t for t in labels if t not in varied and (labels[t] != "").all()]:
            notes.append(f"The column {title} has one value, and is skipped.")
            del labels[title]
    chosen = table[list(choose(labels, wanted, where) if labels else ())]
    empty = (chosen == "").all(axis=1)
    if empty.all():
        return {}, splits.tolist(), notes
    secret = empty.groupby(splits).transform("all") & (splits != "train")
    secret = secret if unlabelled is None else secret | unlabelled
    for title in chosen:
        _check_labels(title, chosen[title][~secret], where, typed)
    return (
        {title: chosen[title].tolist() for title in chosen},
        splits.mask(secret, UNLABELLED).tolist(),
        notes,
    )


def _check_labels(title: str, cells: pd.Series, where: str, typed: bool) -> None:
    spellings: dict[str, str] = {}
    for line, cell in cells.drop_duplicates().items():
        if cell == "":
            raise InputError(f"{where}, line {line}: '{title}' is empty")
        if cell == "NA" and typed:
            raise InputError(
                f"{where}, line {line}: NA may mean that '{title}' is missing. If it is a class, "
                "rename it."
            )
        other = spellings.setdefault(cell.lower(), cell)
        if other != cell and len(cell) > 1 and cell.lower() not in ("true", "false"):
            raise InputError(f"{where}, line {line}: '{cell}' is also written '{other}'. Pick one.")
