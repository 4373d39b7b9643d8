"""Checks that the library's modules import only what lies below them, and that no modules import each other.

usage: layers.py LIBRARY_SOURCE_FOLDER [OTHER_SOURCE_FOLDER...]

Each folder of modules is checked by itself, at every depth. docs/architecture.md gives the reasons.
"""

import re
import sys
from collections.abc import Iterator
from pathlib import Path

# A module of the library may use those of a lower rank. All that are not named have rank 0.
RANKS = {"plan": 1, "graphics": 2, "compute": 2, "publish": 3, "link": 4}
# No modules at the library's top may import each other. Elsewhere two may, as a type and its helper do.
USUAL_CIRCLE = 2
# Objects that make each other, as a driver's do. These numbers may only fall.
LARGER_CIRCLES = {
    "planelink/src/graphics/d3d12": 4,
    "planelink/src/graphics/vulkan": 4,
    "planelink/src/graphics/wgpu31": 6,
    "planelink-capture/src": 3,
    "planelink-driver/src": 10,
    "test-driver/src": 10,
    "test-driver/src/compute": 7,
    "test-driver/src/layer": 6,
}
ROOTS = ("lib", "main", "mod")


def without_tests_and_comments(text: str) -> str:
    text = re.sub(r"//.*", "", text)
    return re.split(r"#\[cfg\(test\)\]\s*mod \w+ \{", text)[0]


def paths(text: str, start: int) -> Iterator[tuple[str, ...]]:
    """Each path in the `a::b` or `a::{b::c, d}` that begins at `start`."""
    outer: list[tuple[str, ...]] = []
    path: tuple[str, ...] = ()
    wants_name = True
    for match in re.compile(r"\w+|::|\S").finditer(text, start):
        token = match.group()
        if token == "{" and wants_name:
            outer.append(path)
        elif token == "::":
            wants_name = True
        elif wants_name and token not in ",}":
            path, wants_name = (*path, token), False
        else:
            yield path
            if token == "}" and outer:
                outer.pop()
            if not outer:
                return
            path, wants_name = outer[-1], token == ","


def homes(folder: Path) -> dict[str, str]:
    """The module within a folder that each name at the folder's root comes from."""
    files = (folder / f"{name}.rs" for name in ROOTS)
    root = "".join(without_tests_and_comments(file.read_text()) for file in files if file.exists())
    found = {module: module for module in re.findall(r"^(?:pub(?:\(\w+\))? )?mod (\w+);", root, re.MULTILINE)}
    for use in re.finditer(r"^(?:pub(?:\(\w+\))? )?use (?:self::)?", root, re.MULTILINE):
        found |= {path[-1]: path[0] for path in paths(root, use.end()) if path and found.get(path[0]) == path[0]}
    return found


def imports(source: Path) -> Iterator[tuple[Path, str, str, str]]:
    """Each use of a module by its sibling: their folder, where the use is, the user and the used."""
    home = {folder: homes(folder) for folder in [source, *source.rglob("*/")]}
    for file in sorted(source.rglob("*.rs")):
        user = tuple(part for part in file.relative_to(source).with_suffix("").parts if part not in ROOTS)
        if any(part.endswith("tests") for part in user):
            continue
        text = without_tests_and_comments(file.read_text())
        for use in re.finditer(r"\bcrate::|(?:\bsuper::)+", text):
            base = user[: -use.group().count("super")] if "super" in use.group() else ()
            for used in ((*base, *path) for path in paths(text, use.end())):
                for depth, (module, name) in enumerate(zip(user, used, strict=False)):
                    folder = source.joinpath(*user[:depth])
                    if (other := home[folder].get(name, module)) != module:
                        yield folder, f"{file}:{text.count(chr(10), 0, use.start()) + 1}", module, other
                    if name != module:
                        break


def circles(uses: dict[str, set[str]]) -> set[frozenset[str]]:
    """The largest sets of modules in which each reaches every other."""
    reached = {module: set(used) for module, used in uses.items()}
    for middle, beyond in reached.items():
        for further in reached.values():
            if middle in further:
                further |= beyond
    return {frozenset(other for other in used if module in reached.get(other, ())) for module, used in reached.items()}


def faults(source: Path, ranks: dict[str, int]) -> Iterator[str]:
    uses: dict[Path, dict[str, set[str]]] = {}
    for folder, place, module, other in imports(source):
        uses.setdefault(folder, {}).setdefault(module, set()).add(other)
        if folder == source and ranks.get(other, 0) >= max(ranks.get(module, 0), 1):
            yield f"{place}: `{module}` uses `{other}`, which is not below it"
    for folder, within in uses.items():
        usual = 1 if ranks and folder == source else USUAL_CIRCLE
        most = LARGER_CIRCLES.get(folder.relative_to(source.parent.parent).as_posix(), usual)
        for circle in circles(within):
            if len(circle) > most:
                yield f"{folder}: these modules import each other: {', '.join(sorted(circle))}"


if __name__ == "__main__":
    library, *others = map(Path, sys.argv[1:])
    found = [*faults(library, RANKS), *(fault for other in others if other != library for fault in faults(other, {}))]
    sys.exit("\n".join(found) or None)
