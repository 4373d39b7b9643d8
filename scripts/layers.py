"""Checks that the library's modules import only what lies below them. docs/architecture.md gives the reasons.

usage: layers.py SOURCE_FOLDER
"""

import re
import sys
from collections.abc import Iterator
from pathlib import Path

# A module may use those of a lower rank. All that are not named have rank 0, and may use each other.
RANKS = {"plan": 1, "graphics": 2, "compute": 2, "publish": 3, "link": 4}


def without_tests_and_comments(text: str) -> str:
    text = re.sub(r"//.*", "", text)
    return re.split(r"#\[cfg\(test\)\]\s*mod \w+ \{", text)[0]


def first_segments(text: str, start: int) -> Iterator[str]:
    """The first name of each path in the `a::b` or `{a::b, c}` that begins at `start`."""
    depth, expected = 0, True
    for match in re.compile(r"\w+|[{},]").finditer(text, start):
        token = match.group()
        depth += (token == "{") - (token == "}")
        if token in "{},":
            expected = depth == 1 and token != "}"
        elif expected:
            expected = False
            yield token
        if depth == 0:
            return


def homes(root: str) -> dict[str, str]:
    """The module that each name at the crate's root comes from."""
    found = {module: module for module in re.findall(r"^(?:pub )?mod (\w+);", root, re.MULTILINE)}
    for use in re.finditer(r"^pub use (\w+)::", root, re.MULTILINE):
        found.update(dict.fromkeys(first_segments(root, use.end()), use.group(1)))
    return found


def faults(folder: Path) -> Iterator[str]:
    home = homes(without_tests_and_comments((folder / "lib.rs").read_text()))
    for path in sorted(folder.rglob("*.rs")):
        parts = path.relative_to(folder).with_suffix("").parts
        if parts == ("lib",) or any(part.endswith("tests") for part in parts):
            continue
        own, text = parts[0], without_tests_and_comments(path.read_text())
        climb = "super::" * (len(parts) - (parts[-1] == "mod"))
        for use in re.finditer(rf"\bcrate::|(?<!::)\b{climb}", text):
            for name in first_segments(text, use.end()):
                other = home.get(name, own)
                if other != own and RANKS.get(other, 0) >= max(RANKS.get(own, 0), 1):
                    line = text.count("\n", 0, use.start()) + 1
                    yield f"{path}:{line}: `{own}` uses `{name}` of `{other}`, which is not below it"


if __name__ == "__main__":
    sys.exit("\n".join(faults(Path(sys.argv[1]))) or None)
