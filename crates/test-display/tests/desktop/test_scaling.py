"""A scaled program keeps its true window, and its input matches the large picture."""

import os
import subprocess

import numpy as np
import pytest
from conftest import DRAWN, PATIENCE, TINTED, WINDOW, end

TWICE = (180, 120, 480, 320)


def scaled(desktop, *program):
    game = desktop.attach("--scale 2 --shader tint.glsl", *program)
    desktop.shows(TINTED, TWICE)
    return game


def enter(desktop):
    """Brings the pointer onto the picture at (200, 140), which is (10, 10) in the window."""
    desktop.do("mousemove 200 140")
    desktop.until(desktop.pointer, (310, 210))


def drawn_pointer(desktop, area=TWICE):
    """The top left of whatever covers the picture."""
    left, top, width, height = area
    rows, columns = np.nonzero((desktop.screen()[top : top + height, left : left + width] != TINTED).any(axis=2))
    return (left + columns.min(), top + rows.min()) if len(rows) else None


def is_near(seen, wanted):
    return seen is not None and max(abs(np.subtract(seen, wanted))) <= 8


@pytest.mark.parametrize("manner", ["busy", "rest"])
def test_a_click_lands_where_the_pointer_is_drawn(desktop, window, manner):
    game = scaled(desktop, window, manner)
    enter(desktop)
    desktop.do("mousemove_relative 100 50")
    desktop.until(lambda: is_near(drawn_pointer(desktop), (400, 240)))
    desktop.do("click 1 key q")
    assert game.wait(PATIENCE) == 0
    assert "click game 110 60" in desktop.said and desktop.said.count("size") == desktop.said.count("size 240 160") == 1


@pytest.mark.parametrize("is_managed", [True, False])
def test_the_program_is_not_told_that_it_is_covered(desktop, window, is_managed):
    if not is_managed:
        end(desktop.manager)
    scaled(desktop, window)
    enter(desktop)
    desktop.do("click 1")
    desktop.says("click game 10 10")
    assert "covered" not in desktop.said


def test_the_pointer_leaves_at_the_edge_of_the_picture(desktop, window):
    scaled(desktop, window)
    enter(desktop)
    desktop.do("mousemove_relative -- -20 0")
    desktop.until(desktop.pointer, (161, 141))
    desktop.until(lambda: drawn_pointer(desktop), None)


def test_fit_fills_the_screen_keeps_the_shape_and_holds_the_pointer(desktop, window):
    desktop.attach("--scale fit --shader tint.glsl", window)
    desktop.shows(TINTED, (0, 20, 900, 600))
    desktop.until(desktop.pointer, (301, 200))
    desktop.do("mousemove_relative 600 600 click 1")
    desktop.says("click game 239 159")
    desktop.do("key Home")
    desktop.shows(DRAWN, WINDOW)
    desktop.do("mousemove_relative 200 200")
    assert desktop.pointer() == (739, 559)


def test_mouse_look_gets_every_movement_and_no_pointer_is_drawn(desktop, window):
    scaled(desktop, window)
    enter(desktop)
    desktop.do("key l")
    desktop.says("looking")
    for step in range(40, 50):
        desktop.until(desktop.pointer, (420, 280))
        desktop.do(f"mousemove_relative {step} 3")
        desktop.says(f"look {step} 3")
    desktop.until(lambda: drawn_pointer(desktop), None)
    assert desktop.said.count("look ") == 10


def test_switching_away_or_a_menu_takes_the_picture_down_for_as_long(desktop, window):
    scaled(desktop, window)
    desktop.start(["xev", "-name", "editor", "-geometry", "50x50+700+500"], stdout=subprocess.DEVNULL)
    desktop.shows(DRAWN, WINDOW)
    desktop.do("mousemove 310 210 click 1")
    desktop.shows(TINTED, TWICE)
    desktop.do("key p")
    desktop.shows(TINTED, None)
    desktop.do("click 1")
    desktop.says("click menu 10 10")
    desktop.shows(TINTED, TWICE)


def test_it_follows_the_window_as_that_is_resized_and_moved(desktop, window):
    scaled(desktop, window)
    desktop.do("search --name game windowsize 200 100")
    desktop.shows(TINTED, (200, 150, 400, 200))
    desktop.do("search --name game windowmove 680 500")
    desktop.shows(TINTED, (500, 440, 400, 200))
    assert "size 200 100" in desktop.said


def test_vkcube_and_opengl_through_zink_are_scaled(desktop):
    desktop.write("fill.glsl", "//!HOOK OUTPUT\nvec4 hook() { return vec4(0.4, 1, 0.2, 1); }")
    for program in (["vkcube", "--width", "200", "--height", "150"], ["glxgears", "-geometry", "200x150"]):
        # Zink leaks semaphores, with no layer too.
        muted = {"VK_LAYER_MESSAGE_ID_FILTER": "VUID-vkDestroyDevice-device-05137"}
        game = desktop.attach("--opengl --scale 2 --shader fill.glsl", *program, **muted)
        desktop.until(lambda: (desktop.area(TINTED) or ())[2:], (400, 300))
        desktop.do("key Escape")
        game.wait(PATIENCE)


def test_direct3d_under_wine_is_scaled_and_clicked(desktop):
    desktop.write("fill.glsl", "//!HOOK OUTPUT\nvec4 hook() { return vec4(0.4, 1, 0.2, 1); }")
    wine = [os.environ["PLANELINK_TEST_WINE"], os.environ["PLANELINK_TEST_DIRECT3D"]]
    desktop.attach("--scale 2 --shader fill.glsl", *wine, PLANELINK_WINE_DISPLAY=desktop.variables["DISPLAY"])
    desktop.shows(TINTED, TWICE)
    enter(desktop)
    desktop.do("mousemove_relative 100 50 click 1")
    desktop.says("click 110 60")
    desktop.do("key Home")
    desktop.shows((0, 255, 0), WINDOW)
