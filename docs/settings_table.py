"""Writes the table in settings.md from the declaration of the settings."""

from pathlib import Path

from condlab.core.settings import APPLIES, Settings, default_text

PAGE = Path(__file__).with_name("settings.md")
HEAD = "| setting | default | applies to | meaning |\n| --- | --- | --- | --- |\n"


def updated():
    rows = "".join(
        f"| `{name}` | {default_text(name)} | {', '.join(only.text for only in APPLIES[name])} "
        f"| {field.description} |\n"
        for name, field in Settings.model_fields.items()
    )
    before, _, rest = PAGE.read_text().partition(HEAD)
    return before + HEAD + rows + rest[rest.index("\n## ") :]


if __name__ == "__main__":
    PAGE.write_text(updated())
