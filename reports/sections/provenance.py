"""Where a report's figures came from: data, judge, versions and commands."""

import re
from collections.abc import Iterator

import yaml

from ...analysis.compare.entries import Entry
from ...core.data.info import DataInfo
from ...core.values import command_text, show
from ..render.blocks import Block, CodeBlock, Heading, Text, local
from ..render.text import listed, rounded
from ..view import View


def describe_data(data: DataInfo) -> str:
    if not data.is_read:
        return f"The script {data.name} has not recorded a run, so its data is not known."
    labels = listed(f"{a.name} ({len(a.classes)} classes)" for a in data.attributes)
    return (
        f"{data.name}: {data.train_size:,} training and {data.test_size:,} test images of "
        f"{'×'.join(map(str, data.shape))}, labelled by {labels}; fingerprint {data.fingerprint}."
    )


def versions(entries: list[Entry]) -> Iterator[Block]:
    used = sorted(
        {f"{name} {number}" for e in entries for name, number in e.training.versions.items()}
    )
    if used:
        devices = sorted({entry.training.device for entry in entries if entry.training.device})
        yield Text(f"{', '.join(used)}; trained on {listed(devices)}.", "Versions.")


def provenance(entries: list[Entry], views: list[View]) -> Iterator[Block]:
    yield Heading("How this was made")
    judged = {(e.config.data.fingerprint, e.measured and e.measured.features): e for e in entries}
    for (data, features), entry in judged.items():
        if features is None and sum(key[0] == data for key in judged) > 1:
            continue
        words = describe_data(entry.config.data)
        if entry.measured:
            accuracy = rounded(entry.metrics["judge_accuracy"])
            words += (
                f" The judge ({entry.measured.judge_title}, {entry.measured.judge}) has accuracy "
                f"{accuracy} on real test images."
            )
        yield Text(words, "Data.")
    yield from versions(entries)
    for view in views:
        fixed = ", ".join(f"{name}={show(value)}" for name, value in view.experiment.fixed.items())
        words = f"Alike in all its runs: {fixed or 'nothing'}."
        if any(entry.measured and entry.measured.halved_test for entry in view.measured):
            words += (
                " Its settings were chosen on one half of the test images, and all other figures "
                "are from the other half."
            )
        yield Text(words, f"{view.title}.")
        yield from _to_repeat(view)


def _to_repeat(view: View) -> Iterator[Block]:
    manifest, entries = view.experiment.manifest, view.experiment.entries
    if not manifest:
        return
    command = " ".join(["condlab sweep sweep.yaml", *manifest.flags])
    folder = manifest.repeat_folder(entries[0].run.study.typed)
    if all(entry.is_public for entry in entries) and not re.search(
        r"[/\\]|\.py:", str(manifest.definition["parameters"] if manifest.definition else "/")
    ):
        shown = {k: v for k, v in manifest.definition.items() if k not in ("entity", "program")}
        shown |= {"name": manifest.name, "command": ["condlab", "trial", "${args_json}"]}
        yield Text("To repeat it, save this as sweep.yaml and run the command below.")
        yield CodeBlock(
            yaml.safe_dump(shown, sort_keys=False, default_flow_style=None).strip(), "yaml"
        )
        yield CodeBlock(command)
    elif folder.exists():
        place = command_text(["cd", str(folder)])
        yield local(
            Text("The study has the sweep file and the code that repeat it."),
            CodeBlock(f"{place}\n{command}"),
        )
