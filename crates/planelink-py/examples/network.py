"""Serves a renderer's frames with a small convolution network.

    planelink-showcase --publish demo &         # or: planelink run frames/ -o results/ --publish demo &
    python network.py demo

The network is untrained, so it only tints a bilinear resize. Put your own in its place.
"""

import sys
from collections.abc import Callable

import planelink
import torch

Model = Callable[[torch.Tensor, tuple[int, ...]], torch.Tensor]


def build(link: planelink.Link) -> Model:
    """A model from a colour and the output's shape to the output, both as 1 × 3 × height × width."""
    torch.manual_seed(0)
    detail = torch.nn.Sequential(
        torch.nn.Conv2d(3, 16, 3, padding=1),
        torch.nn.ReLU(),
        torch.nn.Conv2d(16, 16, 3, padding=1),
        torch.nn.ReLU(),
        torch.nn.Conv2d(16, 3, 3, padding=1),
    ).to(link.device, torch.float16)

    @torch.no_grad()
    def model(colour: torch.Tensor, shape: tuple[int, ...]) -> torch.Tensor:
        return torch.nn.functional.interpolate(colour + detail(colour), shape[2:], mode="bilinear")

    # The first call is slow, and the renderer does not wait for us yet.
    black = torch.zeros(link.planes["colour"].shape, dtype=torch.float16, device=link.device)
    model(black, link.planes["output"].shape)
    return model


def main(name: str) -> None:
    with planelink.connect(name, nchw=torch.float16) as link:
        model = build(link)
        for frame in link:
            colour, output = torch.from_dlpack(frame["colour"]), torch.from_dlpack(frame["output"])
            output.copy_(model(colour, output.shape))


if __name__ == "__main__":
    main(sys.argv[1] if len(sys.argv) > 1 else "demo")
