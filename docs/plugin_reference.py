"""Prints plugin-reference.md from the newest WIT. It reads one declaration or member to a line."""

import re
import sys
from collections.abc import Iterator
from dataclasses import dataclass, field
from pathlib import Path

ROOT = Path(__file__).parents[1]
SECTIONS = {"Worlds": "plugin", "Exports": "exports", "Imports": "imports", "Types": "types"}
OPENING = re.compile(r"(interface|world|record|variant|enum) ([\w-]+) \{(?: (.*) \})?")


@dataclass
class Item:
    """A block such as a record, or a `member` of one, whose `name` is then its whole text."""

    kind: str
    name: str
    doc: str = ""
    items: list["Item"] = field(default_factory=list)


def parse(lines: Iterator[str]) -> list[Item]:
    """Reads to the end of the present block."""
    items, doc = [], ""
    for line in lines:
        if line == "}":
            break
        if line.startswith("///"):
            doc += line.removeprefix("///")
        elif line and not line.startswith(("package ", "use ", "//")):
            items.append(parse_item(line, doc.strip(), lines))
            doc = ""
    return items


def parse_item(line: str, doc: str, lines: Iterator[str]) -> Item:
    if opening := OPENING.fullmatch(line):
        kind, name, inline = opening.groups()
        inner = (f"{case}," for case in inline.split(", ")) if inline else lines
        return Item(kind, name, doc, parse(inner))
    while ": func(" in line and not line.endswith(";"):
        line += " " + next(lines)
    if "{" in line or not line.endswith((",", ";")):
        sys.exit(f"cannot read {line!r}; give each member a line that ends in a comma or semicolon")
    return Item("member", line[:-1].replace("( ", "(").replace(", )", ")").replace("%", ""), doc)


def blocks(items: list[Item]) -> Iterator[Item]:
    for item in items:
        if item.kind != "member":
            yield item
            yield from blocks(item.items)


def linked(text: str, types: set[str]) -> str:
    """As HTML, since Markdown has no links within code."""
    escaped = text.replace("<", "&lt;").replace(">", "&gt;")
    # A name before a colon or a bracket is that of a field, a function or a case.
    name = r"(?<![\w&-])[\w-]+(?![\w:(-])"
    html = re.sub(name, lambda word: link(word[0]) if word[0] in types else word[0], escaped)
    return f"<code>{html}</code>"


def link(name: str) -> str:
    return f"[{name}](#{name})"


def paragraphs(block: Item, level: int, types: set[str]) -> Iterator[str]:
    yield f"{'#' * level} {block.name}"
    yield block.doc if level == 3 else f"*{block.kind.capitalize()}.* {block.doc}".strip()
    members = [item for item in block.items if item.kind == "member"]
    if block.kind == "interface":
        for function in members:
            yield f"- {linked(function.name, types)}<br>{function.doc}".removesuffix("<br>")
    elif block.kind == "world":
        yield ", ".join(f"`{member.name}`" for member in members)
    else:
        rows = [f"| {'field' if block.kind == 'record' else 'case'} | meaning |", "| --- | --- |"]
        for member in members:
            name = linked(member.name, types if re.search("[:(]", member.name) else set())
            rows.append(f"| {name} | {member.doc} |")
        yield "\n".join(rows)
    for inner in block.items:
        if inner.kind != "member":
            yield from paragraphs(inner, level + 1, types)


def main() -> None:
    versions = ROOT.glob("wit/since_v*")
    folder = max(versions, key=lambda path: [int(part) for part in re.findall(r"\d+", path.name)])
    if unlisted := {path.stem for path in folder.glob("*.wit")} - set(SECTIONS.values()):
        sys.exit(f"give {unlisted} a place in SECTIONS")
    sections = {
        title: parse(map(str.strip, (folder / f"{file}.wit").read_text().splitlines()))
        for title, file in SECTIONS.items()
    }
    everything = blocks([item for items in sections.values() for item in items])
    types = {block.name for block in everything if block.kind not in ("interface", "world")}
    page = [
        "# Plugin reference",
        f"The contract in [`wit/{folder.name}`](../wit/{folder.name}). "
        "[Writing plugins](writing-plugins.md) says how its names look in each language. "
        "`python3 docs/plugin_reference.py > docs/plugin-reference.md` makes this page.",
    ]
    for title, items in sections.items():
        page.append(f"## {title}")
        for item in items:
            page.extend(paragraphs(item, 3, types))
    print("\n\n".join(page))


if __name__ == "__main__":
    main()
