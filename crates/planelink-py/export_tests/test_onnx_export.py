"""Exports networks with PyTorch on the CPU, and runs the files with the command. `scripts/test export` runs these."""

import json
import os
import subprocess
import sys

import numpy as np
import planelink
import pytest
import torch
from planelink._export.job import Job
from planelink._export.margin import check_margin
from torch import nn
from torch.nn import functional


@pytest.fixture(autouse=True)
def _within(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    torch.manual_seed(0)
    with torch.no_grad():
        yield


def command(*words):
    line = [os.environ["PLANELINK_TEST_COMMAND"], *map(str, words), "--json"]
    return json.loads(subprocess.run(line, check=True, stdout=subprocess.PIPE).stdout)


def results(pictures, *options):
    names = [f"{number}.npy" for number in range(len(pictures))]
    for name, picture in zip(names, pictures, strict=True):
        np.save(name, picture[0].permute(1, 2, 0).contiguous().numpy())
    outputs = command("run", *names, "-o", "out/", "--model", "m", *options)["outputs"]
    return [torch.from_numpy(np.load(output["output"])).permute(2, 0, 1)[None, :3] for output in outputs]


def export(network, size=(16, 24), **options):
    planelink.export(network, "m", inputs={"colour": torch.rand(1, 3, *size)}, outputs=["output"], **options)


class Layers(nn.Module):
    def __init__(self):
        super().__init__()
        self.down = nn.Sequential(nn.Conv2d(3, 16, 3, 2, 1), nn.BatchNorm2d(16), nn.SiLU())
        self.middle = nn.Sequential(nn.Conv2d(16, 16, 3, 1, 2, dilation=2, groups=4), nn.GroupNorm(4, 16), nn.GELU())
        self.attention = nn.MultiheadAttention(16, 2, batch_first=True)
        self.up = nn.Sequential(nn.ConvTranspose2d(16, 8, 4, 2, 1), nn.InstanceNorm2d(8))
        self.last = nn.Sequential(nn.Conv2d(11, 12, 3, padding=1, padding_mode="reflect"), nn.PixelShuffle(2))

    def forward(self, colour, gain):
        features = self.middle(self.down(colour))
        tokens = features.flatten(2).mT
        features = features + self.attention(tokens, tokens, tokens, need_weights=False)[0].mT.reshape(features.shape)
        large = functional.interpolate(colour, scale_factor=2, mode="bicubic")
        return self.last(torch.cat([self.up(features), colour], 1)) * gain[0] + large * gain[1]


def test_a_network_runs_at_another_size_with_its_values():
    network, picture = Layers().eval(), torch.rand(1, 3, 22, 14)
    export(network, values={"gain": [0.5, 1]})
    for options, gain in ((), [0.5, 1]), (("--set", "gain=2,0"), [2, 0]):
        assert torch.allclose(results([picture], *options)[0], network(picture, torch.tensor(gain)), atol=2e-3)


class Sum(nn.Module):
    def __init__(self):
        super().__init__()
        self.register_buffer("total", torch.ones(1, 3, 16, 24))
        self.register_buffer("counts", torch.tensor([1.0, 2.0]))

    def forward(self, colour):
        self.total += colour * self.counts[1]
        self.counts.add_(1)
        return self.total


def test_state_is_in_the_file_and_follows_the_frames_size():
    network, pictures = Sum(), torch.rand(3, 1, 3, 9, 7)
    export(network)
    assert bool((network.total == 1).all()) and network.counts.tolist() == [1, 2]
    assert torch.allclose(results(pictures)[2], 1 + 2 * pictures[0] + 3 * pictures[1] + 4 * pictures[2], atol=1e-5)

    last = torch.zeros(1, 3, 16, 24)
    export(lambda colour: last.copy_(0.5 * last + colour), state=[last])
    assert torch.allclose(results(pictures)[1], 0.5 * pictures[0] + pictures[1], atol=1e-5)


def test_a_network_of_one_size_is_marked():
    added = torch.rand(1, 3, 16, 24)
    export(lambda colour: colour + added)
    assert command("inspect", "m")["network"]["has_one_size"]


def test_several_planes_keep_their_names_and_their_sizes():
    inputs = {
        "motion": torch.rand(1, 2, 32, 48).half(),
        "colour": torch.rand(1, 3, 16, 24).half(),
        "exposure": torch.ones(1, 1, 1, 1).half(),
    }

    def network(motion, colour, exposure):
        return functional.interpolate(colour * exposure, scale_factor=2) + motion[:, :1], colour.amax(1, True)

    planelink.export(network, "m", inputs=inputs, outputs=["output", "mask"])
    found = command("inspect", "m")
    assert [plane["name"] for plane in found["inputs"] + found["outputs"]] == [*inputs, "output", "mask"]
    assert command("bench", "model", "m", "--frames", 2, "--size", "20x12")["routes"][0]["route"] == "image+inline"


def test_what_no_file_can_hold_is_refused_by_name(tmp_path):
    kept = {"last": torch.zeros(1, 3, 16, 24)}

    def undeclared(x):
        return kept["last"].add_(x)

    for network, words in [
        (lambda x: x + torch.rand_like(x), "random numbers"),
        (lambda x: torch.fft.fft2(x).abs(), "NVIDIA GPU it could be recorded"),
        (lambda x: x[0], "1×C×H×W"),
        (undeclared, "changed in place|cannot hold"),
    ]:
        with pytest.raises(planelink.Error, match=words):
            export(network)
    assert not list(tmp_path.iterdir())


def test_a_recordings_margin_is_verified():
    layers = nn.Sequential(nn.Conv2d(3, 8, 5, padding=2), nn.Conv2d(8, 12, 3, padding=1), nn.PixelShuffle(2))
    job = Job.of(layers, {"colour": torch.rand(1, 3, 33, 40)}, ["output"], {}, (), None)
    check_margin(job, 3)
    for wrong, margin in (job, 2), (Job.of(lambda x: x - x.mean(), job.inputs, ["output"], {}, (), None), 8):
        with pytest.raises(planelink.InvalidError, match="no margin"):
            check_margin(wrong, margin)


@pytest.mark.parametrize("name", ["net.pt2", "net.onnx"])
def test_a_saved_network_is_exported_by_the_command(name):
    network, picture = nn.Sequential(nn.Conv2d(3, 3, 3, padding=1), nn.Tanh()).eval(), torch.rand(1, 3, 16, 24)
    if name.endswith("onnx"):
        torch.onnx.export(network, (picture,), name)
    else:
        torch.export.save(torch.export.export(network, (picture,)), name)
    arguments = [name, "-o", "m", "--input", "colour=3x16x24", "--margin", "4"]
    subprocess.run([sys.executable, "-m", "planelink.export", *arguments], check=True)
    assert torch.allclose(results([picture])[0], network(picture), atol=1e-4)
