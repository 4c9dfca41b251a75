"""Writes the table in settings.md from the declaration of the settings."""

from pathlib import Path

from condlab.core.models.family import describe_setting, owners

PAGE = Path(__file__).with_name("settings.md")
HEAD = "| setting | default | applies to | meaning |\n| --- | --- | --- | --- |\n"


def updated():
    rows = "".join(f"| `{name}` | {' | '.join(describe_setting(name))} |\n" for name in owners())
    before, _, rest = PAGE.read_text().partition(HEAD)
    return before + HEAD + rows + rest[rest.index("\n## ") :]


if __name__ == "__main__":
    PAGE.write_text(updated())
