"""The package's names, signatures and strings are promises for good. `stubtest` ties the stubs to the module."""

import ast
import os
import re
from pathlib import Path

import planelink
from conftest import connect

SNAPSHOT = Path(__file__).with_name("api.txt")

# By the type and the number of a texel's elements.
FORMATS = {
    ("uint8", 1): "r8unorm r8srgb",
    ("uint8", 2): "rg8unorm rg8srgb",
    ("uint8", 4): "rgba8unorm rgba8srgb bgra8unorm bgra8srgb",
    ("uint16", 1): "r16unorm d16unorm",
    ("uint16", 2): "rg16unorm",
    ("uint16", 4): "rgba16unorm",
    ("int16", 1): "r16snorm",
    ("int16", 2): "rg16snorm",
    ("int16", 4): "rgba16snorm",
    ("float16", 1): "r16float",
    ("float16", 2): "rg16float",
    ("float16", 4): "rgba16float",
    ("float32", 1): "r32float d32float d32floats8",
    ("float32", 2): "rg32float",
    ("float32", 4): "rgba32float",
    ("uint32", 1): "r32uint rgb10a2unorm rg11b10float d24unorms8",
}


def signatures(scope, prefix):
    for node in scope.body:
        if isinstance(node, ast.ClassDef) and node.name not in ("_Model", "_OpenGL", "_Part", "_Trial"):
            yield from signatures(node, f"{prefix}{node.name}.")
        elif isinstance(node, ast.FunctionDef) and not re.match("_[a-z]", node.name):
            is_property = "property" in map(ast.unparse, node.decorator_list)
            arguments = ":" if is_property else f"({ast.unparse(node.args)}) ->"
            yield f"{prefix}{node.name}{arguments} {ast.unparse(node.returns)}"


def describe(name):
    item = getattr(planelink, name)
    if not isinstance(item, type):
        return f"planelink.{name}"
    bases = (f"{base.__module__}.{base.__name__}" for base in item.__bases__)
    return f"planelink.{name}: class({', '.join(bases)})"


def test_the_api_is_the_one_that_was_reviewed():
    files = (Path(planelink.__file__).with_name(name) for name in ("_native.pyi", "_opengl.py", "_show.py"))
    stubs = ast.parse("".join(file.read_text() for file in files))
    present = sorted([*map(describe, planelink.__all__), *signatures(stubs, "planelink.")])
    if "UPDATE_SNAPSHOTS" in os.environ:
        SNAPSHOT.write_text("".join(f"{line}\n" for line in present))
    advice = "a line that goes or changes breaks someone; to accept it: UPDATE_SNAPSHOTS=1 scripts/test python"
    assert present == SNAPSHOT.read_text().splitlines(), advice


def test_nothing_else_is_public():
    assert {name for name in vars(planelink) if not name.startswith("_")} <= set(planelink.__all__)


def test_every_format_keeps_its_name_and_its_elements(publish):
    expected = {name: (name, *elements) for elements, names in FORMATS.items() for name in names.split()}
    publish([f"{name}:read:{name}:2:2" for name in expected])
    with connect() as link:
        assert {name: (plane.format, plane.dtype, plane.shape[2]) for name, plane in link.planes.items()} == expected
