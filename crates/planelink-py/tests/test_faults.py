"""Either process dies or stalls, and waits can be interrupted."""

import os
import signal
import subprocess
import sys
import threading

import numpy as np
import planelink
import pytest
from conftest import PATIENCE, connect, picture

HOLD_A_FRAME = """
import planelink, sys
link = planelink.connect("demo", timeout=None)
frame = next(link)
print("holding", flush=True)
sys.stdin.readline()
try:
    next(link)
except planelink.DisconnectedError as error:
    print(error)
"""


def python(source):
    return subprocess.Popen([sys.executable, "-c", source], stdin=subprocess.PIPE, stdout=subprocess.PIPE, text=True)


def serve_one(renderer):
    renderer.draw(colour=picture(9))
    with connect() as link:
        frame = next(link)
        frame.write("output", frame["colour"])
    renderer.assert_shows(picture(9))


@pytest.mark.parametrize("back_end", ["cpu", "stand-in"])
def test_a_consumer_that_is_killed_is_replaced(publish, back_end):
    renderer = publish(back_end=back_end)
    renderer.draw(colour=picture(0))
    with python(HOLD_A_FRAME) as consumer:
        assert consumer.stdout.readline() == "holding\n"
        with pytest.raises(planelink.BusyError, match="has a consumer already"):
            connect()
        consumer.kill()
    assert "Disconnected: the consumer went away" in renderer.answer()
    serve_one(renderer)


def test_a_consumer_that_stalls_is_dropped_and_told(publish):
    renderer = publish(timeout=3)
    renderer.draw(colour=picture(0))
    with python(HOLD_A_FRAME) as consumer:
        assert consumer.stdout.readline() == "holding\n"
        assert "Timeout: the consumer did not finish a frame within 3s" in renderer.answer()
        serve_one(renderer)
        assert "the renderer dropped this consumer" in consumer.communicate("\n")[0]


def test_an_exception_fails_its_frame(publish):
    renderer = publish()
    renderer.draw(colour=picture(0))
    with pytest.raises(ZeroDivisionError), connect() as link:
        for frame in link:
            frame.write("output", frame["colour"])
            raise ZeroDivisionError("the model broke")
    assert "ZeroDivisionError('the model broke')" in renderer.answer()
    assert not renderer.output(picture(0)).any()
    serve_one(renderer)


def test_closing_in_the_middle_of_a_frame_fails_it(publish):
    renderer, link = publish(), connect()
    renderer.draw(colour=picture(0))
    np.asarray(next(link)["output"])[:3] = 1
    link.close()
    assert "closed the link without releasing the frame" in renderer.answer()
    assert not renderer.output(picture(0)).any()
    serve_one(renderer)


def test_a_renderer_that_is_killed_is_reported_and_its_name_comes_free(publish):
    renderer = publish()
    renderer.draw(colour=picture(0))
    with connect() as link:
        next(link)
        renderer.process.kill()
        renderer.process.wait()
        with pytest.raises(ConnectionError, match="probably died"):
            next(link)
    serve_one(publish())


def test_a_renderer_that_stalls_times_out(publish):
    renderer = publish()
    with connect(timeout=2) as link:
        renderer.process.send_signal(signal.SIGSTOP)
        os.waitpid(renderer.process.pid, os.WUNTRACED)
        with pytest.raises(TimeoutError, match="sent no frame within 2s"):
            next(link)
        with pytest.raises(planelink.TimeoutError, match="did not answer"):
            connect(timeout=0.1)
        renderer.process.send_signal(signal.SIGCONT)
        renderer.draw(colour=picture(0))
        assert next(link).number == 0


@pytest.mark.parametrize("wait", ["planelink.connect('absent', timeout=None)", "next(link)"])
def test_ctrl_c_ends_a_wait(publish, wait):
    publish()
    source = f"""
import os, planelink, signal, threading
signal.signal(signal.SIGINT, signal.default_int_handler)
link = planelink.connect("demo", timeout=None)
try:
    # The timer runs only if the wait has let go of the interpreter.
    threading.Timer(0.3, os.kill, (os.getpid(), signal.SIGINT)).start()
    {wait}
except KeyboardInterrupt:
    print("interrupted")
"""
    assert subprocess.check_output([sys.executable, "-c", source], text=True, timeout=PATIENCE) == "interrupted\n"


def test_another_thread_can_end_the_loop(publish):
    renderer, link = publish(), connect()
    threading.Timer(0.3, link.close).start()
    assert list(link) == []
    serve_one(renderer)


def test_bad_arguments_are_named(publish, sockets, monkeypatch):
    publish()
    for options, error, words in [
        ({"planar": ["depth"]}, planelink.InvalidError, 'no plane "depth"'),
        ({"convert": {"colour": "float"}}, planelink.InvalidError, "not a format"),
        ({"convert": {"colour": "r8unorm"}}, planelink.UnavailableError, "it converts to"),
        ({"timeout": -1}, ValueError, "not a timeout"),
        ({"stream": -3}, ValueError, "not a stream"),
    ]:
        with pytest.raises(error, match=words):
            connect(**options)
    with pytest.raises(planelink.TimeoutError, match='no link was published as "other"'):
        planelink.connect("other", timeout=0)
    sockets.chmod(0o755)
    with pytest.raises(planelink.UnavailableError, match="mode 700"):
        connect()
    monkeypatch.setenv("PLANELINK_SOCKET_DIR", str(sockets / ("long" * 30)))
    with pytest.raises(planelink.UnavailableError, match="at most 108 bytes"):
        connect()
