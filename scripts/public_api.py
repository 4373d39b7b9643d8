"""Prints a crate's public API, one item a line, from the pages that rustdoc made of it.

Usage: public_api.py DOC_FOLDER CRATE
"""

import html
import re
import sys
from collections.abc import Iterator
from pathlib import Path

# What these promise follows from the rest, or comes and goes with the compiler.
IGNORED_IMPLS = re.compile(r"impl.* !?(Freeze|Unpin|UnsafeUnpin|UnwindSafe|RefUnwindSafe|StructuralPartialEq) for ")
HEADER = re.compile(r'<h([34]) class="code-header">(.*?)</h\1>', re.DOTALL)
DECLARATION = re.compile(r'<pre class="rust item-decl">(.*?)</pre>', re.DOTALL)


def plain(markup: str) -> str:
    markup = re.sub(r"<summary.*?</summary>|<a [^>]*class=\"tooltip\".*?</a>", "", markup, flags=re.DOTALL)
    text = " ".join(html.unescape(re.sub(r"<[^>]*>", "", re.sub(r"</?div[^>]*>", " ", markup))).split())
    # A header's text is no part of the interface.
    text = re.sub(r' = ".{200,}', ";", text)
    return text.replace("( ", "(").replace(", )", ")")


def items_of(page: str) -> Iterator[str]:
    for declaration in DECLARATION.findall(page):
        yield plain(declaration)
    own = re.split(r'id="(?:blanket-implementations|implementors)"', page)[0]
    # Methods reached through Deref belong to another type.
    own = re.sub(r'<h2 id="deref-methods.*?(?=<h2 id="trait-implementations)', "", own, flags=re.DOTALL)
    in_trait_impl = False
    for level, header in HEADER.findall(own):
        line = plain(header)
        if level == "3":
            in_trait_impl = line.startswith("impl") and " for " in line
            if in_trait_impl and not IGNORED_IMPLS.match(line):
                yield line
        elif not in_trait_impl or line.startswith("type "):
            yield line


def lines_of(folder: Path, crate: str) -> Iterator[str]:
    root = folder / crate
    for link in re.findall(r'<li><a href="([^"#]+\.html)">', (root / "all.html").read_text()):
        *modules, file = link.split("/")
        path = "::".join([crate, *modules, file.split(".")[1]])
        yield from (f"{path}: {item}" for item in items_of((root / link).read_text()))
    for index in root.rglob("index.html"):
        path = "::".join(index.parent.relative_to(folder).parts)
        for export in re.findall(r"<code>(pub use .*?)</code>", index.read_text()):
            yield f"{path}: {plain(export)}"


if __name__ == "__main__":
    print(*sorted(set(lines_of(Path(sys.argv[1]), sys.argv[2]))), sep="\n")
