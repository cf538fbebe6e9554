"""Write a measured table into a page of the docs, between two markers."""

import os
import platform
import re
from importlib.metadata import version
from pathlib import Path

DOCS = Path(__file__).parents[1] / "docs"


def markdown(rows):
    """Format a list of dicts as a table."""
    lines = [list(rows[0]), ["---"] * len(rows[0]), *(row.values() for row in rows)]
    return "\n".join("| " + " | ".join(map(str, line)) + " |" for line in lines)


def machine(*packages):
    info = Path("/proc/cpuinfo")
    found = re.search(r"model name\s*: (.*)", info.read_text()) if info.exists() else None
    versions = ", ".join(f"{name} {version(name)}" for name in packages)
    processor = found[1] if found else platform.machine()
    return f"{os.cpu_count()} cores of {processor}; Python {platform.python_version()}, {versions}."


def publish(page, name, text):
    print(text, flush=True)
    path = DOCS / page
    pattern = re.compile(rf"(<!-- {name} -->\n).*?(<!-- /{name} -->)", re.DOTALL)
    updated, found = pattern.subn(lambda m: f"{m[1]}{text}\n{m[2]}", path.read_text())
    if not found:
        raise SystemExit(f"{page} has no place marked <!-- {name} -->.")
    path.write_text(updated)


def replace_rows(page, name, text):
    """Replace the rows of a published table that have the same first cell as one in the text."""
    table = (DOCS / page).read_text().split(f"<!-- {name} -->\n")[1].split(f"\n<!-- /{name}")[0]
    new = {line.split("|")[1]: line for line in text.splitlines()}
    publish(page, name, "\n".join(new.get(old.split("|")[1], old) for old in table.splitlines()))


def show(page, name, text, whole):
    """Publish the table of a whole run, and only print that of a part."""
    publish(page, name, text) if whole else print(text, flush=True)
