"""What of exporting needs no GPU. `test_gpu_export.py` has the rest."""

import itertools
import random
import subprocess
import sys

import planelink
import pytest
from planelink._export.layout import ALIGNMENT, Block, place


def test_only_exporting_needs_pytorch(monkeypatch, tmp_path):
    subprocess.run([sys.executable, "-c", "import sys, planelink; assert 'torch' not in sys.modules"], check=True)
    monkeypatch.setitem(sys.modules, "torch", None)
    with pytest.raises(planelink.UnavailableError, match="needs PyTorch"):
        planelink.export(abs, tmp_path / "m.plmodel", inputs={}, outputs=[])
    assert not list(tmp_path.iterdir())


def test_blocks_share_memory_only_if_they_are_never_live_together():
    chosen = random.Random(0)
    for region in ["work", "constant"] * 100:
        lives = [sorted(chosen.choices(range(-1, 12), k=2)) for _ in range(12)]
        blocks = [Block(0, chosen.randint(1, 5000), region, *life) for life in lives]
        size = place(blocks)
        assert all(block.offset % ALIGNMENT == 0 and block.offset + block.size <= size for block in blocks)
        for one, other in itertools.combinations(blocks, 2):
            if one.offset < other.offset + other.size and other.offset < one.offset + one.size:
                assert region == "work" and (one.last < other.first or other.last < one.first)


def test_a_chain_of_layers_takes_two_blocks():
    assert place([Block(0, 1 << 20, "work", step, step + 1) for step in range(9)]) == 2 << 20


@pytest.mark.parametrize(
    ("arguments", "words"),
    [
        ("net.onnx -o m --input colour=3x480", "NAME=CxHxW"),
        ("absent.onnx -o m --input colour=1x3x8x8", "not a file"),
        ("net.onnx -o net.onnx --input colour=3x8x8", "would replace"),
        ("net.onnx -o m --input colour=3×8×8", "pip install"),
    ],
)
def test_the_command_names_what_is_wrong(arguments, words, tmp_path):
    (tmp_path / "net.onnx").touch()
    command = [sys.executable, "-m", "planelink.export", *arguments.split()]
    ended = subprocess.run(command, cwd=tmp_path, capture_output=True, text=True, check=False)
    assert ended.returncode and words in ended.stderr and "Traceback" not in ended.stderr


def test_export_can_be_called_after_its_module_is_imported():
    subprocess.run([sys.executable, "-c", "import planelink.export; assert callable(planelink.export)"], check=True)
