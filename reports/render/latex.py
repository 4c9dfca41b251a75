"""Tables for a paper: booktabs LaTeX that compiles whatever the names in it are."""

import math
import unicodedata
from collections.abc import Sequence
from dataclasses import dataclass

SIGNS = {"\\": r"\textbackslash{}", "~": r"\textasciitilde{}", "^": r"\textasciicircum{}"}
SIGNS |= {"<": r"\textless{}", ">": r"\textgreater{}", "|": r"\textbar{}", "[": "{[}", "]": "{]}"}
SIGNS |= {"±": r"$\pm$", "×": r"$\times$", "−": "$-$", "–": "--", "—": "---", "*": "{*}"}
SIGNS |= {"→": r"$\to$", "≤": r"$\le$", "≥": r"$\ge$", "√": r"$\surd$", "`": "{`}"}
SIGNS |= {sign: "\\" + sign for sign in "&%$#_{}"}
ACCENTS = "\u0300\u0301\u0302\u0303\u0308\u030a\u0327"  # those that every font encoding has
CAPITALS = ("Gamma", "Delta", "Theta", "Lambda", "Xi", "Pi", "Sigma", "Phi", "Psi", "Omega")
DOCUMENT = r"""\documentclass{article}
\usepackage{booktabs}
\usepackage[a4paper, landscape, margin=15mm]{geometry}
\begin{document}
%s
\end{document}
"""


def _sign(sign: str) -> str:
    if sign in SIGNS or " " <= sign <= "~" or sign in "ßøØæÆœŒłŁ":
        return SIGNS.get(sign, sign)
    if not sign.isprintable():
        return " "
    letter, *marks = list(unicodedata.normalize("NFD", sign))
    if sign <= "ÿ" and letter.isascii() and marks and marks[0] in ACCENTS:
        return sign
    words = unicodedata.name(sign, "").replace("LAMDA", "LAMBDA").split()
    if words[:1] == ["GREEK"] and len(words) == 4 and words[2] == "LETTER" and "Α" <= sign <= "ω":  # noqa: RUF001
        name = words[3].lower() if words[1] == "SMALL" else words[3].title()
        if name in CAPITALS or (name.islower() and name != "omicron"):
            return f"$\\{name}$"
    # pdfLaTeX stops at a letter that it has no font for. XeLaTeX and LuaLaTeX take it.
    return rf"\ifdefined\Umathcode {sign}\else U+{ord(sign):04X}\fi{{}}"


def escaped(text: str) -> str:
    """Two hyphens in a name are kept from joining into a dash."""
    return "-{}-".join("".join(map(_sign, part)) for part in text.split("--"))


@dataclass
class Column:
    title: str
    form: str  # one or more of LaTeX's columns
    cells: list[str]
    span: int = 1
    arrow: str = ""


def words(title: str, cells: Sequence[str]) -> Column:
    return Column(title, "l", [escaped(cell) for cell in cells])


def _number(value: float, decimals: int, *, signed: bool = False) -> str:
    if not math.isfinite(value):
        return ""
    text = f"{round(value, decimals) + 0.0:{'+' if signed else ''},.{decimals}f}"
    return text.replace("-", "$-$").replace("+", "$+$")


def decimals_for(values: Sequence[float]) -> int:
    """The same for a whole column, so that its points line up."""
    size = max((abs(value) for value in values if math.isfinite(value)), default=0)
    small = 2 - math.floor(math.log10(size)) if 0 < size < 0.01 else 3
    return 1 if size >= 10 else 2 if size > 1 else min(small, 8)


def counts(title: str, values: Sequence[float]) -> Column:
    return Column(title, "r", [_number(value, 0) for value in values])


def means(title: str, values: Sequence[float], halves: Sequence[float], goal: str | None) -> Column:
    """With the best in bold, and any that look the same at this precision."""
    decimals, known = decimals_for(values), [value for value in values if math.isfinite(value)]
    best = (
        _number((max if goal == "maximize" else min)(known), decimals) if goal and known else None
    )
    cells = []
    for value, half in zip(values, halves, strict=True):
        mean, spread = _number(value, decimals), _number(half, decimals)
        # Series b is as wide as plain type, so that the digits stay in line.
        mean = rf"\textbf{{\fontseries{{b}}\selectfont {mean}}}" if mean == best else mean
        cells.append(f"{mean or '--'} & " + (rf"$\pm$\,{spread}" if spread else ""))
    arrow = {"maximize": r" $\uparrow$", "minimize": r" $\downarrow$"}.get(goal or "", "")
    return Column(title, r"r@{\,}l", cells, 2, arrow)


def differences(title: str, rows: Sequence[tuple[float, float, float]], decimals: int) -> Column:
    cells = []
    for row in rows:
        mean, low, high = (_number(value, decimals, signed=True) for value in row)
        cells.append(f"{mean} & " + (f"{{[}}{low}, & {high}{{]}}" if low else " & "))
    return Column(title, r"r@{\ }r@{\ }r", cells, 3)


def p_values(values: Sequence[float]) -> Column:
    """Cut and not rounded, so that 0.0496 does not read as 0.050."""
    cut = [math.floor(1000 * p) / 1000 if math.isfinite(p) else p for p in values]
    return Column("p", "r", ["$<$0.001" if p == 0 else _number(p, 3) for p in cut])


def table(
    columns: Sequence[Column], caption: str, method: str, *, rule_after: int | None = None
) -> str:
    def head(column: Column) -> str:
        text = escaped(column.title) + column.arrow
        return rf"\multicolumn{{{column.span}}}{{c}}{{{text}}}" if column.span > 1 else text

    rows = [" & ".join(row) + r" \\" for row in zip(*(c.cells for c in columns), strict=True)]
    if rule_after is not None:
        rows.insert(rule_after, r"\midrule")
    lines = [
        r"% Needs \usepackage{booktabs}.",
        f"% {' '.join(method.split())}",
        r"\begin{table}[htbp]",
        r"\centering\small",
        rf"\caption{{{escaped(caption)}}}",
        r"\smallskip",
        rf"\begin{{tabular}}{{{' '.join(column.form for column in columns)}}}",
        r"\toprule",
        " & ".join(map(head, columns)) + r" \\",
        r"\midrule",
        *rows,
        r"\bottomrule",
        r"\end{tabular}",
        r"\end{table}",
    ]
    return "\n".join(lines) + "\n"


def document(tables: Sequence[str]) -> str:
    return DOCUMENT % ("\\clearpage\n".join(tables) or "This study has no table yet.")
