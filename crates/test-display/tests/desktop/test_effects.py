"""What a program shows with an effect, and what the keys and the profiles do to that."""

import os
import re
import signal
import subprocess
import time

import numpy as np
import pytest
from conftest import COMMAND, DRAWN, PATIENCE, TINTED, WINDOW, tint
from PIL import Image

KERNEL = """#include "planelink_kernel.h"
#include "red.h"
PL_KERNEL void any_name(pl_plane in, pl_plane out) {
    pl_store(out, pl_thread_x(), pl_thread_y(), {RED, 1, 0.2f, 1});
}
"""
PALE = (204, 255, 51)


def write_kernel(desktop, folder="."):
    desktop.write(f"{folder}/k.cu", KERNEL)
    desktop.write(f"{folder}/red.h", "#define RED 0.4f")


def test_a_program_that_redraws_a_corner_gets_the_effect_once(desktop, window):
    game = desktop.attach("--shader tint.glsl", window, VK_LOADER_DEBUG="layer")
    desktop.shows(TINTED, WINDOW)
    for _ in range(30):
        assert (desktop.screen()[280, 420] == TINTED).all()
        time.sleep(0.03)
    desktop.do("key q")
    assert game.wait(PATIENCE) == 0 and 'Insert instance layer "VK_LAYER_KHRONOS_validation' in desktop.said


def test_a_program_that_shares_its_swapchains_memory_keeps_its_own_picture(desktop, window):
    # Its first images lack the usage that we add, which the validation layer would report.
    desktop.attach("--shader tint.glsl", window, "aliases", VK_INSTANCE_LAYERS="")
    desktop.says("binds images of its own")
    desktop.shows(DRAWN, WINDOW)


def test_a_program_at_rest_shows_the_effect_a_reload_and_a_toggle(desktop, window):
    desktop.attach("--shader tint.glsl", window, "rest")
    desktop.shows(TINTED, WINDOW)
    desktop.write("tint.glsl", tint(0.8))
    desktop.shows(PALE, WINDOW)
    for colour in (DRAWN, PALE):
        desktop.do("key Home")
        desktop.shows(colour, WINDOW)


def test_a_key_needs_its_modifiers_and_the_focus(desktop, window):
    desktop.attach("--shader tint.glsl --toggle Ctrl+E", window)
    desktop.shows(TINTED, WINDOW)
    desktop.do("key e")
    desktop.start(["xev", "-name", "editor", "-geometry", "50x50+700+500"], stdout=subprocess.DEVNULL)
    desktop.do("search --sync --onlyvisible --name editor windowactivate --sync key ctrl+e sleep 0.5")
    assert desktop.area(TINTED) == WINDOW
    desktop.do("search --name game windowactivate --sync key ctrl+e")
    desktop.shows(DRAWN, WINDOW)


def test_the_keys_split_the_view_show_the_times_and_save_the_frame(desktop, window):
    desktop.attach("--shader tint.glsl --kernel copy --save-to shots", window, "rest")
    desktop.shows(TINTED, WINDOW)
    desktop.do("key ctrl+shift+F10")
    desktop.shows(TINTED, (420, 200, 120, 160))
    desktop.do("key ctrl+shift+F10 key ctrl+shift+F9")
    # Two lines of text, on black.
    desktop.until(lambda: (desktop.screen()[200:360, 317] == 0).all(axis=1).sum(), 2 * 20 + 12)
    desktop.do("key ctrl+shift+F11")
    desktop.says("saved")
    for side, colour in [("before", DRAWN), ("after", TINTED)]:
        [file] = desktop.folder.glob(f"shots/planelink-*-{side}.png")
        assert np.array_equal(np.asarray(Image.open(file)), np.broadcast_to(colour, (160, 240, 3)))


def test_a_notice_comes_and_goes(desktop, window):
    desktop.attach("--shader tint.glsl", window, "rest", PLANELINK_NOTICES="")
    desktop.until(lambda: tuple(desktop.screen()[217, 317]), TINTED)
    desktop.write("tint.glsl", tint("oops"))
    for colour in ((0, 0, 0), TINTED):
        desktop.until(lambda: tuple(desktop.screen()[217, 317]), colour)


def test_an_edit_of_the_profile_or_of_an_included_file_changes_the_running_program(desktop, window):
    write_kernel(desktop)
    profile = ".config/planelink/profiles.toml"
    desktop.write(profile, "[other]\noops\n['WINDOW.exe']\nkernel = '~/k.cu'")
    desktop.attach("", window, "rest")
    desktop.shows(TINTED, WINDOW)
    desktop.write("red.h", "#define RED 0.8f")
    desktop.shows(PALE, WINDOW)
    desktop.write(profile, "[default]\nshader = '~/tint.glsl'\nscale = 2")
    desktop.shows(TINTED, (180, 120, 480, 320))
    desktop.write(profile, "[default]\nscale = oops")
    desktop.says("line 2")
    assert desktop.area(TINTED) == (180, 120, 480, 320)
    desktop.write(profile, "")
    desktop.shows(DRAWN, WINDOW)


def test_a_kernel_that_was_compiled_outside_a_container_runs_within_it(desktop, window):
    write_kernel(desktop)
    desktop.attach("--kernel k.cu", "env", "CXX=absent", window)
    desktop.shows(TINTED, WINDOW)


def test_what_a_program_does_with_its_signals_harms_neither_of_us(desktop, window):
    write_kernel(desktop)
    game = desktop.attach("--kernel k.cu", window, "unruly")
    desktop.shows(TINTED, WINDOW)
    desktop.write("red.h", f"#define RED 0.8f + {os.getpid()} * 0")
    desktop.shows(PALE, WINDOW)
    threads = subprocess.getoutput(f"cat /proc/{game.pid}/task/*/status").split("Name:\t")
    masks = [int(re.search(r"SigBlk:\s*(\w+)", text)[1], 16) for text in threads if text.startswith("planelink")]
    assert len(masks) > 3 and all(mask >> (signal.SIGTERM - 1) & 1 for mask in masks)


def test_a_log_that_nobody_reads_does_not_end_the_program(desktop, window):
    game = desktop.start([COMMAND, "attach", "--shader", "tint.glsl", window], stderr=subprocess.PIPE)
    game.stderr.close()
    desktop.shows(TINTED, WINDOW)
    assert game.poll() is None


@pytest.mark.parametrize("home", ["tint.glsl/home", "a:b"])
def test_any_home_and_any_path_will_do(desktop, window, home):
    name = os.fsdecode(b"caf\xe9;/ tint ")
    desktop.write(name, tint())
    desktop.variables |= {"HOME": str(desktop.folder / home), "TMPDIR": str(desktop.folder), "PLANELINK_CACHE_DIR": ""}
    desktop.start([COMMAND, "attach", "--shader", name, window])
    desktop.shows(TINTED, WINDOW)


def test_the_command_runs_its_own_layer_and_not_an_installed_one(desktop, window):
    assert desktop.start([COMMAND, "attach", "--install"]).wait(PATIENCE) == 0
    desktop.write(".local/share/planelink/libplanelink_layer.so", "an older build")
    desktop.attach("--shader tint.glsl", window, PLANELINK_ATTACH="1")
    desktop.shows(TINTED, WINDOW)


def test_it_says_why_it_does_nothing(desktop, window):
    desktop.attach("--shader tint.glsl", "glxgears")
    desktop.says("glxgears has loaded OpenGL and not Vulkan")
    desktop.write(".config/planelink/profiles.toml", "[other]\nkernel = 'sharpen'")
    desktop.attach("", window)
    desktop.says('no profile with work for "window"')
