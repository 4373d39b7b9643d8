"""A virtual desktop with a window manager, and programs on it under `planelink attach`."""

import os
import signal
import struct
import subprocess
import time
from contextlib import ExitStack
from pathlib import Path

import numpy as np
import pytest

PATIENCE = int(os.environ.get("PLANELINK_TEST_PATIENCE", "60"))
SCREEN = (900, 640)
# Where window.c lies, as left, top, width and height.
WINDOW = (300, 200, 240, 160)
DRAWN, TINTED = (255, 255, 51), (102, 255, 51)
COMMAND = os.environ["PLANELINK_TEST_COMMAND"]


def tint(red=0.4):
    return f"//!HOOK MAIN\n//!BIND MAIN\nvec4 hook() {{ return MAIN_texOff(0) * vec4({red}, 1, 1, 1); }}\n"


@pytest.fixture(scope="session")
def window(tmp_path_factory):
    program = tmp_path_factory.mktemp("built") / "window"
    source = Path(__file__).with_name("window.c")
    subprocess.run(["cc", "-Wall", "-Werror", source, "-o", program, "-lvulkan", "-lxcb"], check=True)
    return program


class Desktop:
    def __init__(self, folder, stack):
        self.folder, self.stack = folder, stack
        kept = {name: value for name, value in os.environ.items() if not name.startswith(("XDG_", "WAYLAND_"))}
        self.variables = {**kept, "HOME": str(folder), "PLANELINK_NOTICES": "0"}
        size = "x".join(map(str, (*SCREEN, 24)))
        server = ["Xvfb", "-displayfd", "1", "-screen", "0", size, "-fbdir", folder, "-nolisten", "tcp", "-noreset"]
        number = self.start(server, stdout=subprocess.PIPE).stdout.readline()
        self.variables["DISPLAY"] = f":{int(number)}"
        self.manager = self.start(["openbox", "--sm-disable", "--startup", "touch managed"])
        self.until((folder / "managed").exists)
        self.do("mousemove 5 5")
        self.write("tint.glsl", tint())

    def start(self, words, **options):
        options = {"env": self.variables, "cwd": self.folder, "stderr": subprocess.DEVNULL, **options}
        process = self.stack.enter_context(subprocess.Popen(words, **options))
        self.stack.callback(end, process)
        return process

    def attach(self, options, *program, **variables):
        """Starts it under the validation layer. What it prints goes to the file `said`."""
        variables = {**self.variables, "VK_INSTANCE_LAYERS": "VK_LAYER_KHRONOS_validation", **variables}
        words = ["stdbuf", "-oL", COMMAND, "attach", *options.split(), "--", *program]
        with (self.folder / "said").open("a") as said:
            return self.start(words, env=variables, stdout=said, stderr=said)

    def write(self, name, text):
        (self.folder / name).parent.mkdir(parents=True, exist_ok=True)
        (self.folder / "draft").write_text(text)
        (self.folder / "draft").rename(self.folder / name)

    @property
    def said(self):
        return "".join(file.read_text(errors="replace") for file in self.folder.glob("said"))

    def do(self, actions):
        done = subprocess.run(["xdotool", *actions.split()], env=self.variables, check=True, capture_output=True)
        return done.stdout.decode()

    def pointer(self):
        return tuple(int(word[2:]) for word in self.do("getmouselocation").split()[:2])

    def screen(self):
        dump = (self.folder / "Xvfb_screen0").read_bytes()
        header = struct.unpack_from(">20I", dump)
        pixels = np.frombuffer(dump, "uint8", SCREEN[0] * SCREEN[1] * 4, header[0] + header[19] * 12)
        return pixels.reshape(SCREEN[1], SCREEN[0], 4)[..., 2::-1]

    def area(self, colour):
        """The rectangle that this colour all but fills, as left, top, width and height."""
        is_colour = (self.screen() == colour).all(axis=2)
        rows, columns = (np.flatnonzero(is_colour.sum(axis) > 0.6 * is_colour.sum(axis).max()) for axis in (1, 0))
        return (columns[0], rows[0], columns[-1] - columns[0] + 1, rows[-1] - rows[0] + 1) if len(rows) else None

    def until(self, look, wanted=True):
        deadline = time.monotonic() + PATIENCE
        while (seen := look()) != wanted:
            assert time.monotonic() < deadline, f"{seen} is not {wanted}: {self.said}"
            time.sleep(0.02)

    def shows(self, colour, area):
        self.until(lambda: self.area(colour), area)

    def says(self, text):
        self.until(lambda: text in self.said)


def end(process):
    for request in (signal.SIGCONT, signal.SIGTERM):
        process.send_signal(request)
    try:
        process.wait(10)
    finally:
        process.kill()


@pytest.fixture
def desktop(tmp_path):
    with ExitStack() as stack:
        made = Desktop(tmp_path, stack)
        yield made
    assert "Validation Error" not in made.said and "please report" not in made.said, made.said
