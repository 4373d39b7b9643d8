"""Compares the Rust declarations of the driver interface with a vendor's headers.

rustc gives each struct's layout and each constant's value, and g++ compares them with the headers' by static_assert.
A declaration that has no counterpart in the tables below fails the check, so nothing new goes unchecked.
"""

import re
import subprocess
import sys
import tempfile
import zipfile
from collections.abc import Iterator
from pathlib import Path

import driver_abi_names as names

ROOT = Path(__file__).resolve().parent.parent
TYPES = ROOT / "crates/planelink-driver/src/raw/types.rs"
FUNCTIONS = TYPES.with_name("functions.rs")

# Each template says whether a C type can stand for one Rust type.
MATCHERS = """
#include <cstddef>
#include <string_view>
#include <type_traits>
template <class T> using bare = std::remove_cv_t<T>;
template <int Size, bool Signed> struct integer {
    template <class C> static constexpr bool fits() {
        if constexpr (std::is_enum_v<C>) return sizeof(C) == Size;
        else if constexpr (std::is_integral_v<C>) return sizeof(C) == Size && std::is_signed_v<C> == Signed;
        else return false;
    }
};
struct object { template <class C> static constexpr bool fits() { return std::is_pointer_v<C>; } };
struct address {
    template <class C> static constexpr bool fits() { return object::fits<C>() || integer<8, false>::fits<C>(); }
};
struct anything { template <class C> static constexpr bool fits() { return true; } };
template <int Size> struct bytes { template <class C> static constexpr bool fits() { return sizeof(C) == Size; } };
template <class... Any> struct one_of {
    template <class C> static constexpr bool fits() { return (std::is_same_v<C, Any> || ...); }
};
template <class To> struct pointer {
    template <class C> static constexpr bool fits() {
        if constexpr (std::is_pointer_v<C>) return To::template fits<bare<std::remove_pointer_t<C>>>();
        else return false;
    }
};
template <class... Rust, class Status, class... C> constexpr bool takes(Status (*)(C...)) {
    if constexpr (sizeof...(Rust) != sizeof...(C)) return false;
    else return integer<4, true>::fits<Status>() && (Rust::template fits<C>() && ...);
}
#define QUOTED(name) #name
#define EXPANDED(name) QUOTED(name)
#define MEMBER(type, member) decltype(static_cast<type*>(nullptr)->member)
"""

SCALARS = {
    "u8": "integer<1, false>",
    "i32": "integer<4, true>",
    "u32": "integer<4, false>",
    "usize": "integer<8, false>",
    # Surfaces and textures are integers in CUDA and pointers in HIP, as device addresses are.
    "u64": "address",
    "Address": "address",
    "Object": "object",
    "HostFunction": "one_of<void (*)(void*)>",
    "f32": "one_of<float>",
    "c_char": "one_of<char>",
    "c_void": "anything",
    "[u8; 16]": "bytes<16>",
}

Fields = dict[str, str]


def without_comments(path: Path) -> str:
    return re.sub(r"//.*", "", path.read_text())


def rust_structs() -> dict[str, Fields]:
    blocks = re.findall(r"pub (?:struct|union) (\w+) \{(.*?)\n\}", without_comments(TYPES), re.DOTALL)
    return {name: dict(re.findall(r"(\w+): (.+),", body)) for name, body in blocks}


def rust_constants() -> list[str]:
    return re.findall(r"pub const (\w+):", without_comments(TYPES))


def rust_functions() -> Iterator[tuple[list[str], str, str]]:
    """Each function of the tables: its argument types, then CUDA's and HIP's symbols."""
    for path in ROOT.glob("crates/*/src/**/*.rs"):
        if path != FUNCTIONS and "function_table! {" in without_comments(path):
            sys.exit(f"{path} declares driver functions; they belong in {FUNCTIONS}")
    text = without_comments(FUNCTIONS)
    found = re.findall(r'fn \w+\(([^()]*)\)\s*=\s*"(\w*)",\s*"(\w*)";', text)
    if len(found) != len(re.findall(r"\bfn \w+\(", text)):
        sys.exit(f"the check cannot read every function of {FUNCTIONS}")
    for arguments, cuda, hip in found:
        yield [each.split(":", 1)[1].strip() for each in arguments.split(",") if each.strip()], cuda, hip


def ask_rustc(folder: Path) -> dict[str, list[int]]:
    """A constant's value, a struct's size and alignment, and a field's offset and size."""
    facts = {name: [name] for name in rust_constants()}
    for name, fields in rust_structs().items():
        facts[name] = [f"size_of::<{name}>()", f"align_of::<{name}>()"]
        for field, kind in fields.items():
            facts[f"{name}.{field}"] = [f"std::mem::offset_of!({name}, {field})", f"size_of::<{kind}>()"]
    prints = "".join(f'println!("{key}{" {}" * len(values)}", {", ".join(values)});' for key, values in facts.items())
    source = f'#[path = "{TYPES}"] mod types; use {{std::ffi::*, types::*}}; fn main() {{ {prints} }}'
    (folder / "facts.rs").write_text(source)
    subprocess.run(["rustc", "--edition=2024", "-Awarnings", "facts.rs"], cwd=folder, check=True)
    lines = subprocess.check_output([folder / "facts"], text=True).splitlines()
    return {key: [int(value) for value in values] for key, *values in map(str.split, lines)}


class Assertions:
    """The C++ that checks one vendor: 0 is CUDA and 1 is HIP."""

    def __init__(self, vendor: int, facts: dict[str, list[int]]) -> None:
        self.vendor, self.facts, self.structs = vendor, facts, rust_structs()
        self.lines: list[str] = []

    def require(self, condition: str, what: str) -> None:
        self.lines.append(f'static_assert({condition}, "{what}");')

    def constant(self, name: str) -> None:
        if name not in names.CONSTANTS:
            sys.exit(f"{name} has no counterpart in {names.__file__}")
        counterpart = names.CONSTANTS[name][self.vendor]
        if counterpart and "LAUNCH" in name:
            # These are pointers, which a constant expression cannot turn into numbers.
            self.lines.append(f'int {name}_differs = expect((size_t){counterpart}, {self.facts[name][0]}, "{name}");')
        elif counterpart:
            self.require(f"{counterpart} == {self.facts[name][0]}", name)

    def leaves(self, name: str, start: int = 0, prefix: str = "") -> Iterator[tuple[str, str, int, int]]:
        """The path, type, offset and size of each field, within nested structs too."""
        for field, kind in self.structs[name].items():
            offset, size = self.facts[f"{name}.{field}"]
            if kind in self.structs:
                yield from self.leaves(kind, start + offset, f"{prefix}{field}.")
            else:
                yield prefix + field, kind, start + offset, size

    def struct(self, name: str) -> None:
        if name not in names.STRUCTS:
            if not any(name in fields.values() for fields in self.structs.values()):
                sys.exit(f"{name} has no counterpart in {names.__file__}")
            return
        *counterparts, members = names.STRUCTS[name]
        leaves = list(self.leaves(name))
        if len(members.split()) != len(leaves):
            sys.exit(f"{name} has {len(leaves)} fields, which {names.__file__} does not list")
        for c_type in counterparts[self.vendor].split():
            size, alignment = self.facts[name]
            self.require(f"sizeof({c_type}) == {size} && alignof({c_type}) == {alignment}", f"the size of {name}")
            for member, (path, kind, offset, size) in zip(members.split(), leaves, strict=True):
                parts = member.split(",") if member != names.PADDING else []
                for index, part in enumerate(parts):
                    step = size // len(parts)
                    self.field(c_type, part, f"{name}.{path}", kind, offset + index * step, step)

    def field(self, c_type: str, member: str, what: str, kind: str, offset: int, size: int) -> None:
        self.require(f"offsetof({c_type}, {member}) == {offset}", f"the offset of {what}")
        self.require(f"sizeof(MEMBER({c_type}, {member})) == {size}", f"the size of {what}")
        if not kind.startswith("["):
            self.require(f"{self.matcher(kind)}::fits<MEMBER({c_type}, {member})>()", f"the type of {what}")

    def matcher(self, kind: str) -> str:
        if kind.startswith("*"):
            return f"pointer<{self.matcher(kind.split(' ', 1)[1])}>"
        kind = kind.rsplit("::", 1)[-1]
        if kind in names.STRUCTS:
            return f"one_of<{', '.join(names.STRUCTS[kind][self.vendor].split())}>"
        if kind not in SCALARS:
            sys.exit(f"the check does not know the type {kind}")
        return SCALARS[kind]

    def function(self, arguments: list[str], symbol: str) -> None:
        # A macro could rename it to another symbol than the one that is looked up.
        self.require(f'std::string_view(EXPANDED({symbol})) == "{symbol}"', f"{symbol} is renamed by a macro")
        matchers = ", ".join(map(self.matcher, arguments))
        self.require(f"takes<{matchers}>({symbol})", f"the signature of {symbol}")


def check(api: str, includes: list[str]) -> None:
    vendor = 0 if api == "cuda" else 1
    with tempfile.TemporaryDirectory() as name:
        folder = Path(name)
        assertions = Assertions(vendor, ask_rustc(folder))
        functions = [(arguments, symbols[vendor]) for arguments, *symbols in rust_functions() if symbols[vendor]]
        for constant in rust_constants():
            assertions.constant(constant)
        for struct in rust_structs():
            assertions.struct(struct)
        for arguments, symbol in functions:
            assertions.function(arguments, symbol)
        source = [names.PREAMBLES[api], MATCHERS, RUN_TIME_CHECK, *assertions.lines]
        (folder / "check.cpp").write_text("\n".join(source))
        flags = [f"-I{Path(include).resolve()}" for include in includes]
        built = subprocess.run(["g++", "-std=c++17", "-w", *flags, "check.cpp", "-o", "check"], cwd=folder, check=False)
        if built.returncode or subprocess.run([folder / "check"], check=False).returncode or not functions:
            sys.exit(f"{api}: the declarations differ from the headers")
        print(f"{api}: {len(functions)} signatures agree with the headers, as do the structs and constants")


RUN_TIME_CHECK = """
#include <cstdio>
static int differences;
static int expect(size_t header, size_t ours, const char* name) {
    return header != ours && std::printf("%s is %zu, not %zu\\n", name, header, ours) && ++differences;
}
int main() { return differences; }
"""


def unpack(wheel: str, folder: str) -> None:
    with zipfile.ZipFile(wheel) as archive:
        archive.extractall(folder, [name for name in archive.namelist() if "/amd/include/hip/" in name])


if __name__ == "__main__":
    match sys.argv[1:]:
        case ["check", api, *includes]:
            check(api, includes)
        case ["unpack", wheel, folder]:
            unpack(wheel, folder)
        case _:
            sys.exit("usage: driver_abi.py check cuda|hip6|hip7 INCLUDE... | unpack WHEEL FOLDER")
