"""A real renderer in a process of its own, which draws what a test gives it."""

import os
import subprocess
import tempfile
from pathlib import Path

import numpy as np
import planelink
import pytest
from devices import new_context

PATIENCE = 120
PROGRAMS = Path(os.environ["PLANELINK_TEST_PROGRAMS"])
# Rows of 13 texels are padded.
PADDED = ("colour:read:rgba16float:13:7", "output:write:rgba16float:13:7")


class Renderer:
    def __init__(self, folder, planes, mode, back_end, timeout):
        self.folder, self.drawn, self.answered = folder, 0, 0
        self.process = subprocess.Popen(
            [PROGRAMS / "examples/scripted_renderer", "demo", mode, back_end, *planes],
            stdin=subprocess.PIPE,
            stdout=subprocess.PIPE,
            text=True,
            env={**os.environ, "TIMEOUT": str(timeout)},
        )
        self.driver = self.process.stdout.readline().strip()

    def draw(self, hang=False, **inputs):
        """Has it draw a frame once there is a consumer, without waiting for that."""
        folder = self.folder / str(self.drawn)
        folder.mkdir(parents=True)
        self.drawn += 1
        if hang:
            (folder / "hang").touch()
        for name, array in inputs.items():
            array.tofile(folder / f"{name}.in")
        print(folder, file=self.process.stdin, flush=True)

    def answer(self):
        self.answered += 1
        return self.process.stdout.readline().strip()

    def output(self, like, name="output"):
        """What the texture held after the frame that was answered last."""
        return np.fromfile(self.folder / str(self.answered - 1) / f"{name}.out", like.dtype).reshape(like.shape)

    def assert_shows(self, expected, name="output"):
        assert self.answer() == "ok"
        np.testing.assert_array_equal(self.output(expected, name), expected)

    def close(self):
        """Has it close the link after the frames so far."""
        self.process.stdin.close()


@pytest.fixture(autouse=True)
def sockets(monkeypatch):
    # A socket's path is short, unlike pytest's folders.
    with tempfile.TemporaryDirectory() as folder:
        monkeypatch.setenv("PLANELINK_SOCKET_DIR", folder)
        yield Path(folder)


@pytest.fixture
def publish(tmp_path, monkeypatch):
    started = []

    def start(planes=PADDED, mode="every", back_end="cpu", timeout=PATIENCE):
        started.append(Renderer(tmp_path / str(len(started)), planes, mode, back_end, timeout))
        if started[-1].driver:
            monkeypatch.setenv("PLANELINK_CUDA_DRIVER", started[-1].driver)
        return started[-1]

    yield start
    for renderer in started:
        with renderer.process as process:
            renderer.close()
            try:
                process.wait(5)
            except subprocess.TimeoutExpired:
                process.kill()


@pytest.fixture
def context():
    context = new_context()
    yield context
    assert context.error == "GL_NO_ERROR"
    context.release()


def connect(**options):
    return planelink.connect("demo", **{"timeout": PATIENCE, **options})


def picture(seed, shape=(7, 13, 4), dtype="float16"):
    return np.random.default_rng(seed).integers(1, 100, shape).astype(dtype)
