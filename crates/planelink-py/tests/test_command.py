"""`planelink run --publish` as the renderer, and the manual's own code as the consumer."""

import json
import re
import runpy
import subprocess
import sys
from pathlib import Path
from types import ModuleType

import numpy as np
import planelink
from conftest import PATIENCE, PROGRAMS, connect, picture
from PIL import Image

MANUAL = Path(__file__).parents[3] / "docs/python.md"


def run(folder, pictures, *options, name="demo"):
    (folder / "in").mkdir()
    for index, pixels in enumerate(pictures):
        Image.fromarray(pixels).save(folder / f"in/{index}.png")
    command = [PROGRAMS / "planelink", "run", "in", "-o", "out", "--publish", name, "--compute", "cpu", "--json"]
    return subprocess.Popen([*command, *options], cwd=folder, stdout=subprocess.PIPE, text=True)


def saved(folder, index):
    return np.asarray(Image.open(folder / f"out/{index}.png"))


def test_the_manuals_numpy_loop(tmp_path):
    pictures = [picture(seed, (3 + seed, 9 - seed, 4), "uint8") for seed in range(5)]
    (source,) = (
        code for code in re.findall(r"```python\n(.*?)```", MANUAL.read_text(), re.DOTALL) if "numpy" in code.split()
    )
    with run(tmp_path, pictures) as command:
        subprocess.run([sys.executable, "-c", source], check=True, timeout=PATIENCE)
        summary = json.loads(command.communicate(timeout=PATIENCE)[0])
    assert (command.returncode, summary["route"], summary["kernel"], summary["frames"]) == (0, "host+worker", None, 5)
    for index, pixels in enumerate(pictures):
        np.testing.assert_array_equal(saved(tmp_path, index), np.dstack([255 - pixels[..., :3], pixels[..., 3]]))


def test_a_failed_frame_is_not_saved_and_the_rest_are(tmp_path):
    pictures = [picture(seed, dtype="uint8") for seed in range(3)]
    with run(tmp_path, pictures, "--scale", "2") as command:
        with connect() as link:
            assert link.planes["output"].shape == (14, 26, 4)
            for frame in link:
                frame.write("output", np.asarray(frame["colour"]).repeat(2, 0).repeat(2, 1))
                if frame.number == 1:
                    frame.fail("not this one")
        summary = json.loads(command.communicate(timeout=PATIENCE)[0])
    assert command.returncode == 1 and "not this one" in summary["errors"][0]
    assert sorted(path.name for path in (tmp_path / "out").iterdir()) == ["0.png", "2.png"]
    np.testing.assert_array_equal(saved(tmp_path, 2)[::2, ::2], pictures[2])


def test_a_bad_name_is_reported_once(tmp_path, capfd):
    with run(tmp_path, [picture(0, dtype="uint8")] * 3, name="no/name") as command:
        assert command.wait(PATIENCE) == 1
    assert capfd.readouterr().err.count("is not a link's name") == 1


def test_the_benchmark_checks_a_consumers_frames():
    command = [PROGRAMS / "planelink", "bench", "frame", "--size", "48x24", "--frames", "4", "--compute", "cpu"]
    command += ["--route", "host+worker", "--publish", "demo", "--json"]
    for error, options, wrong in [(0, [], 0), (1, [], 4), (1, ["--unchecked"], 0)]:
        with subprocess.Popen([*command, *options], stdout=subprocess.PIPE) as bench, connect() as link:
            for frame in link:
                colour, depth = (np.asarray(frame[name]).repeat(3, 0).repeat(3, 1) for name in ("colour", "depth"))
                frame.write("output", (colour + np.dstack([frame["motion"], depth, depth]) + error).astype("float16"))
            assert json.load(bench.stdout)["routes"][0]["wrong_frames"] == wrong


def test_the_gap_example_reads_the_benchmarks_results(monkeypatch, capsys):
    # Only its models need PyTorch.
    monkeypatch.setitem(sys.modules, "torch", ModuleType("torch"))
    monkeypatch.setenv("PATH", str(PROGRAMS), prepend=":")
    measure = runpy.run_path(Path(__file__).parents[1] / "examples/gap.py")["measure"]
    options = ["--size", "48x24", "--frames", "4", "--compute", "cpu", "--route", "host+worker", "--unchecked"]
    measure(lambda link: lambda frame: frame["output"], options)
    assert re.search(r"gap \d+ µs.* 0 wrong of 4 .*\n +Python's time in a frame \d+ µs", capsys.readouterr().out)


def test_the_command_and_the_package_have_one_version():
    assert planelink.__version__ in subprocess.check_output([PROGRAMS / "planelink", "--version"], text=True)
