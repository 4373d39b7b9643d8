"""Checks that the library's modules import only what lies below them, and that no modules import each other.

usage: layers.py LIBRARY_SOURCE_FOLDER [OTHER_SOURCE_FOLDER...]

docs/architecture.md gives the reasons.
"""

import re
import sys
from collections.abc import Iterator
from graphlib import CycleError, TopologicalSorter
from pathlib import Path

# A module may use those of a lower rank. All that are not named have rank 0.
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
    found = {module: module for module in re.findall(r"^(?:pub(?:\(crate\))? )?mod (\w+);", root, re.MULTILINE)}
    for use in re.finditer(r"^pub use (?!self::)(\w+)::", root, re.MULTILINE):
        found.update(dict.fromkeys(first_segments(root, use.end()), use.group(1)))
    return found


def imports(folder: Path) -> Iterator[tuple[str, str, str]]:
    """Each use of one top-level module by another: where it is, the user and the used."""
    home = homes(without_tests_and_comments((folder / "lib.rs").read_text()))
    for path in sorted(folder.rglob("*.rs")):
        parts = path.relative_to(folder).with_suffix("").parts
        if parts == ("lib",) or any(part.endswith("tests") for part in parts):
            continue
        own, text = parts[0], without_tests_and_comments(path.read_text())
        climb = "super::" * (len(parts) - (parts[-1] == "mod"))
        for use in re.finditer(rf"\bcrate::|(?<!::)\b{climb}", text):
            line = text.count("\n", 0, use.start()) + 1
            for name in first_segments(text, use.end()):
                if home.get(name, own) != own:
                    yield f"{path}:{line}", own, home[name]


def faults(folder: Path, ranks: dict[str, int]) -> Iterator[str]:
    order: TopologicalSorter[str] = TopologicalSorter()
    for place, own, other in imports(folder):
        order.add(own, other)
        if ranks.get(other, 0) >= max(ranks.get(own, 0), 1):
            yield f"{place}: `{own}` uses `{other}`, which is not below it"
    try:
        order.prepare()
    except CycleError as error:
        yield f"{folder}: these modules import each other: {' <- '.join(error.args[1])}"


if __name__ == "__main__":
    library, *others = map(Path, sys.argv[1:])
    found = [*faults(library, RANKS), *(fault for other in others for fault in faults(other, {}))]
    sys.exit("\n".join(found) or None)
