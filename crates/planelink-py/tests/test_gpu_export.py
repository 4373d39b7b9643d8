"""Records networks on an NVIDIA GPU, and runs them with the command."""

import json
import subprocess
import sys

import numpy as np
import planelink
import pytest
from PIL import Image

pytestmark = pytest.mark.gpu


@pytest.fixture
def torch():
    import torch

    torch.manual_seed(0)
    with torch.no_grad():
        yield torch


def command(*words):
    return json.loads(
        subprocess.run(["planelink", *map(str, words), "--json"], check=True, stdout=subprocess.PIPE).stdout
    )


def test_a_compiled_network_upscales_in_tiles(torch, tmp_path):
    nn = torch.nn
    network = nn.Sequential(
        nn.Conv2d(3, 16, 3, padding=1), nn.ReLU(), nn.Conv2d(16, 12, 3, padding=1), nn.PixelShuffle(2), nn.Sigmoid()
    )
    network, path = network.cuda().half().eval(), tmp_path / "m.plmodel"
    planelink.export(
        network,
        path,
        inputs={"colour": torch.rand(1, 3, 64, 96).cuda().half()},
        outputs=["output"],
        margin=2,
        tune="stream",
    )
    assert len(command("inspect", path)["programs"]) == 1

    picture = np.random.default_rng(0).integers(0, 256, (150, 201, 3), dtype=np.uint8)
    Image.fromarray(picture).save(tmp_path / "in.png")
    command("run", tmp_path / "in.png", "-o", tmp_path / "out.png", "--model", path)
    wanted = network(torch.tensor(picture).cuda().permute(2, 0, 1)[None].half() / 255)[0].permute(1, 2, 0).float() * 255
    # Past its right and bottom edges the frame is repeated, where PyTorch's layers see zeros.
    assert np.abs(np.asarray(Image.open(tmp_path / "out.png")) - wanted.cpu().numpy())[:-4, :-4].max() < 1


def test_pytorchs_own_kernels_are_recorded_with_several_planes_and_sizes(torch, tmp_path):
    functional, layer = torch.nn.functional, torch.nn.ConvTranspose2d(4, 6, 4, 2, 1).cuda().half()
    weights = layer.weight.clone()

    def network(colour, motion, gain):
        large = functional.group_norm(layer(colour), 2).float()
        moved = functional.grid_sample(large[:, :3], motion.permute(0, 2, 3, 1), align_corners=False)
        return moved * gain[0] + gain[1], functional.avg_pool2d(large[:, 5:], 4).half()

    inputs = {"colour": torch.rand(1, 4, 32, 48).cuda().half(), "motion": torch.rand(1, 2, 64, 96).cuda()}
    path, options = tmp_path / "m.plmodel", {"values": {"gain": [2, 0.5]}, "sizes": [(96, 40)], "tune": "none"}
    planelink.export(network, path, inputs=inputs, outputs=["output", "mask"], **options)
    programs = command("inspect", path)["programs"]
    assert [[tensor["width"] for tensor in program["outputs"]] for program in programs] == [[96, 24], [192, 48]]
    assert torch.equal(layer.weight, weights)


def test_a_long_sequence_with_state_matches_pytorch(torch, tmp_path):
    from planelink._export import check, driver
    from planelink._native import _Model, _Trial

    class Sum(torch.nn.Module):
        """Its arithmetic is exact, and it never forgets, so one wrong frame shows in all that follow."""

        def __init__(self):
            super().__init__()
            self.register_buffer("total", torch.ones(1, 2, 24, 40))

        def forward(self, colour, step):
            self.total.copy_((self.total.roll(1, 3) * 3 + (colour * 16).floor() + (step * 8).floor()) % 8191)
            return self.total

    network, path, colour = Sum().cuda(), tmp_path / "m.plmodel", torch.rand(1, 2, 24, 40).cuda()
    planelink.export(network, path, inputs={"colour": colour}, outputs=["output"], values={"step": 1}, tune="stream")
    assert bool((network.total == 1).all())

    trial = _Trial(_Model.open(path), driver.gpu_uuid(), (40, 24), False)
    assert trial.obstacle is None
    check.write_picture(trial, 0, colour)
    step, graph = torch.zeros((), device="cuda"), torch.cuda.CUDAGraph()
    with torch.cuda.graph(graph):
        network(colour, step)
    for start in range(0, 20_000, 10_000):
        for number in range(start, start + 10_000):
            trial.set("step", [], [number % 251])
            trial.run(False)
        for number in range(start, start + 10_000):
            step.fill_(number % 251)
            graph.replay()
        assert torch.equal(check.read_picture(trial, 1, colour), network.total), start


def test_what_no_recording_can_hold_is_refused_by_name(torch, tmp_path):
    kept = {"last": torch.zeros(1, 3, 8, 8).cuda()}

    def rebinds(x):
        kept["last"] = kept["last"] + x
        return kept["last"]

    for network, words in [
        (lambda x: x + torch.rand_like(x), "random numbers"),
        (lambda x: x * x.sum().item(), "waits for the GPU"),
        (lambda x: x + x[x > 0.5].sum(), "shape that depends on data"),
        (lambda x: x[0], "1×C×H×W"),
        (lambda x: (x, x), "returns 2 results"),
        (rebinds, "changed in place"),
    ]:
        with pytest.raises(planelink.Error, match=words):
            planelink.export(
                network,
                tmp_path / "m",
                inputs={"colour": torch.rand(1, 3, 8, 8).cuda()},
                outputs=["output"],
                tune="none",
            )
    assert not list(tmp_path.iterdir())


@pytest.mark.parametrize("name", ["net.pt2", "net.onnx"])
def test_a_saved_network_is_exported_by_the_command(torch, tmp_path, name):
    network, example = (
        torch.nn.Sequential(torch.nn.Conv2d(3, 3, 3, padding=1), torch.nn.Tanh()).eval(),
        (torch.rand(1, 3, 16, 24),),
    )
    if name.endswith("onnx"):
        torch.onnx.export(network, example, tmp_path / name, dynamo=False, opset_version=13)
    else:
        torch.export.save(torch.export.export(network, example), tmp_path / name)
    arguments = [tmp_path / name, "-o", tmp_path / "m.plmodel", "--input", "colour=3x16x24", "--half", "--tune", "none"]
    subprocess.run([sys.executable, "-m", "planelink.export", *arguments], check=True)
    assert command("inspect", tmp_path / "m.plmodel")["programs"][0]["outputs"] == [
        {"width": 24, "height": 16, "bits": 16}
    ]


def test_the_layers_of_real_networks_run_inline(torch, tmp_path):
    nn, functional = torch.nn, torch.nn.functional

    class Layers(nn.Module):
        def __init__(self):
            super().__init__()
            self.down = nn.Sequential(nn.Conv2d(3, 16, 3, 2, 1), nn.BatchNorm2d(16), nn.SiLU())
            self.middle = nn.Sequential(nn.Conv2d(16, 16, 3, 1, 2, dilation=2, groups=4), nn.GroupNorm(4, 16))
            self.up = nn.Sequential(nn.ConvTranspose2d(16, 8, 4, 2, 1), nn.InstanceNorm2d(8))
            self.last = nn.Conv2d(11, 3, 1)

        def forward(self, colour, motion):
            mixed = self.last(torch.cat([self.up(self.middle(self.down(colour))), colour], 1))
            return functional.grid_sample(mixed.float(), motion.permute(0, 2, 3, 1), align_corners=False)

    inputs = {"colour": torch.rand(1, 3, 36, 52).cuda().half(), "motion": torch.rand(1, 2, 36, 52).cuda()}
    # It compares the model with the network, and raises an error if they differ.
    planelink.export(Layers().cuda().half().eval(), tmp_path / "m.plmodel", inputs=inputs, outputs=["output"])
    timed = command("bench", "model", tmp_path / "m.plmodel", "--frames", 8)
    assert [route["route"] for route in timed["routes"]] == ["image+inline", "image+inline"]


def test_what_onnx_cannot_hold_is_recorded_and_the_reason_is_given(torch, tmp_path, capsys):
    example, path = torch.rand(1, 4, 32, 64).cuda(), tmp_path / "m.plmodel"
    planelink.export(lambda colour: torch.lgamma(colour + 1), path, inputs={"colour": example}, outputs=["output"])
    assert "so it is recorded" in capsys.readouterr().err
    assert len(command("inspect", path)["programs"]) == 1
