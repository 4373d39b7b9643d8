"""`imshow` and `Window`, seen and driven through an X server that has no window manager."""

import os
import subprocess
import sys
import time

import numpy as np
import planelink
import pytest
from conftest import PATIENCE
from devices import IS_STAND_IN, PLACES, ROUTE, Placed, arrangements, in_each_type, new_context
from Xlib import XK, X
from Xlib.display import Display
from Xlib.ext import xtest
from Xlib.protocol.event import ClientMessage

# Each becomes a square of this side.
ZOOM = 8
SIZE = (13 * ZOOM, 7 * ZOOM)
FORKS = """
import os, sys
window = planelink.imshow(numpy.ones((9, 9)))
if os.fork():
    sys.exit(5 + os.wait()[1] + window.closed)
window.show(numpy.ones((9, 9)))
assert window.closed and window.wait()
"""
LOSES_ITS_DISPLAY = """
import os, subprocess, time
server = subprocess.Popen(["Xvfb", "-displayfd", "1", "-nolisten", "tcp"], stdout=subprocess.PIPE)
os.environ["DISPLAY"] = f":{int(server.stdout.readline())}"
window = planelink.imshow(numpy.ones((9, 9)))
%s
server.terminate()
server.wait()
while not window.closed:
    time.sleep(0.01)
try:
    planelink.Window()
except planelink.UnavailableError:
    raise SystemExit(6)
"""
ON_GLX = """
import moderngl
context = moderngl.create_context(standalone=True, libgl="libGL.so.1", libx11="libX11.so.6")
assert planelink.OpenGL(route="host").read(context.texture((2, 1), 3, b"pixels").glo).tobytes() == b"pixels"
"""


@pytest.fixture(scope="module", autouse=True)
def display():
    if IS_STAND_IN:
        new_context().release()
    return Display()


def eventually(look):
    deadline = time.monotonic() + PATIENCE
    while not (seen := look()):
        assert time.monotonic() < deadline
        time.sleep(0.01)
    return seen


def find(display, title):
    def look():
        windows = display.screen().root.query_tree().children
        return [
            each for each in windows if each.get_wm_name() == title and each.get_attributes().map_state == X.IsViewable
        ]

    return eventually(look)[0]


def screenshot(window):
    place = window.get_geometry()
    image = window.get_image(0, 0, place.width, place.height, X.ZPixmap, 0xFFFFFFFF)
    return np.frombuffer(image.data, "uint8").reshape(place.height, place.width, 4)[..., 2::-1]


def comes_to(window, picture, zoom=ZOOM):
    eventually(lambda: np.array_equal(screenshot(window), picture[..., :3].repeat(zoom, 0).repeat(zoom, 1)))


def press_close(display, window):
    words = [display.intern_atom("WM_DELETE_WINDOW"), X.CurrentTime, 0, 0, 0]
    window.send_event(ClientMessage(window=window, client_type=display.intern_atom("WM_PROTOCOLS"), data=(32, words)))
    display.flush()


def noise(seed, channels=3):
    return np.random.default_rng(seed).integers(0, 256, (7, 13, channels), "uint8")


def script(code, **variables):
    # Its stand-in would overwrite the report of this process's.
    environment = {name: value for name, value in os.environ.items() if name != "PLANELINK_TEST_DRIVER"}
    command = [sys.executable, "-c", f"import numpy, planelink\n{code}"]
    return subprocess.Popen(command, env={**environment, **variables}, stderr=subprocess.PIPE, text=True)


def test_a_script_that_ends_with_imshow_shows_its_picture_until_it_is_closed(display):
    with script(f"planelink.imshow(numpy.array({noise(1).tolist()}, 'uint8'), 'one shot')") as process:
        window = find(display, "one shot")
        comes_to(window, noise(1), zoom=20)
        assert process.poll() is None
        press_close(display, window)
        assert (process.wait(PATIENCE), process.stderr.read()) == (0, "")


@pytest.mark.parametrize(
    ("code", "status"),
    [
        ("window = planelink.Window(); window.show(numpy.ones((9, 9)))", 0),
        ("planelink.imshow(numpy.ones((9, 9))); 1 / 0", 1),
        ("import sys; planelink.imshow(numpy.ones((9, 9))); sys.exit(3)", 3),
        ("def main(): planelink.imshow(numpy.ones((9, 9))); raise SystemExit(4)\nmain()", 4),
        (FORKS, 5),
        (LOSES_ITS_DISPLAY % "", 6),
        (LOSES_ITS_DISPLAY % "window.close()", 6),
    ],
)
def test_a_window_neither_holds_nor_ends_any_other_script(code, status):
    with script(code) as process:
        try:
            assert process.wait(PATIENCE) == status
        finally:
            process.kill()


@pytest.mark.parametrize("name", ["", ":9876"])
def test_with_no_display_the_error_says_so(name):
    with script("planelink.imshow(numpy.ones((9, 9)))", DISPLAY=name) as process:
        assert "UnavailableError: there is no display" in process.stderr.read()


@pytest.mark.parametrize("place", PLACES)
def test_any_order_strides_and_type_is_shown(display, place):
    with planelink.Window("forms", SIZE) as window:
        seen = find(display, "forms")
        assert window.device == ("cpu" if ROUTE == "host" else "cuda:0")
        for index in range(len(list(arrangements(noise(0))))):
            picture = noise(index, 3 + index % 2)
            window.show(Placed(list(arrangements(picture))[index], place))
            comes_to(seen, picture)
        for index in range(len(list(in_each_type(noise(0), "cpu")))):
            window.show(list(in_each_type(noise(20 + index), place))[index], flip=True)
            comes_to(seen, noise(20 + index)[::-1])
        for seed, shape in ((30, (7, 13)), (31, (7, 13, 1)), (32, (1, 1, 7, 13))):
            window.show(Placed(noise(seed, 1).reshape(shape), place))
            comes_to(seen, noise(seed, 1).repeat(3, 2))

        batch = [noise(seed) for seed in (40, 41, 42)]
        window.show(Placed(np.stack(batch).transpose(0, 3, 1, 2), place))
        comes_to(seen, np.vstack([np.hstack(batch[:2]), np.hstack([batch[2], batch[2] * 0])]), zoom=ZOOM // 2)
        for shape in ((5,), (0, 4), (9, 9, 9, 9), (1, 1, 1, 1, 1)):
            with pytest.raises(planelink.InvalidError, match="is not a picture"):
                window.show(np.zeros(shape))


def test_it_shows_the_last_of_many_and_resizes_while_python_is_busy(display):
    with planelink.Window("loop", SIZE) as window, planelink.Window("other", (13, 7)) as other:
        seen = find(display, "loop")
        other.show(noise(1000))
        comes_to(find(display, "other"), noise(1000), zoom=1)
        other.close()
        for seed in range(300):
            window.show(Placed(noise(seed), PLACES[-1]))
        comes_to(seen, noise(299))
        seen.configure(width=15 * 4, height=7 * 4)
        comes_to(seen, np.pad(noise(299), [(0, 0), (1, 1), (0, 0)]), zoom=4)
        assert window.size == (60, 28)
        window.set_title("renamed")
        assert find(display, "renamed").id == seen.id


def test_keys_and_closing_are_reported(display):
    window = planelink.imshow(noise(1), "keys")
    seen, keys = find(display, "keys"), []
    assert planelink.imshow(noise(2), "keys") is window
    seen.set_input_focus(X.RevertToParent, X.CurrentTime)
    for name in ("q", "space", "Left", "Escape"):
        for kind in (X.KeyPress, X.KeyRelease):
            xtest.fake_input(display, kind, display.keysym_to_keycode(XK.string_to_keysym(name)))
    display.sync()
    eventually(lambda: keys.extend(window.keys()) or len(keys) >= 4)
    assert keys == ["q", "space", "left", "escape"] and not window.wait(0) and not window.closed
    press_close(display, seen)
    assert window.wait(PATIENCE) and window.closed
    window.show(noise(3))
    again = planelink.imshow(noise(3), "keys")
    assert not again.closed
    again.close()


def test_a_context_of_glx_is_read():
    with script(ON_GLX) as process:
        assert process.wait(PATIENCE) == 0, process.stderr.read()
