"""These tests drive the command, and compare with ONNX's own results. `scripts/test onnx` runs them."""

import os
import subprocess

import numpy as np
import onnx
import pytest
from PIL import Image

WAYS = {
    "float": ["--set", "precision=float"],
    "half": ["--set", "precision=half", "--set", "matrices=off"],
    "mixed": ["--set", "precision=mixed", "--set", "matrices=off"],
    "matrices": ["--set", "precision=half", "--set", "matrices=on"],
    "mixed matrices": ["--set", "precision=mixed", "--set", "matrices=on"],
    "default": [],
}


class Desk:
    def __init__(self, folder):
        self.folder = folder

    def command(self, *arguments, way="default"):
        environment = dict(os.environ)
        if "matrices" in way and "PLANELINK_TEST_MATRIX_DRIVER" in environment:
            environment["VK_DRIVER_FILES"] = environment["PLANELINK_TEST_MATRIX_DRIVER"]
        line = [os.environ["PLANELINK_TEST_COMMAND"], *map(str, arguments), *WAYS[way]]
        done = subprocess.run(
            line, cwd=self.folder, env=environment, check=False, capture_output=True, text=True, timeout=300
        )
        assert "Validation" not in done.stdout + done.stderr, done.stdout[:3000]
        return done

    def save(self, model, name="m.onnx"):
        onnx.save(model, self.folder / name)
        return name

    def attempt(self, model, picture, *options, way="default"):
        """Floats go through an array's file, and bytes through a PNG."""
        ending = "png" if picture.dtype == np.uint8 else "npy"
        if ending == "png":
            Image.fromarray(picture).save(self.folder / "in.png")
        else:
            np.save(self.folder / "in.npy", picture.astype(np.float32))
        name = model if isinstance(model, str) else self.save(model)
        done = self.command("run", f"in.{ending}", "-o", f"out.{ending}", "--model", name, *options, way=way)
        if done.returncode:
            return None, done.stderr
        result = self.folder / f"out.{ending}"
        return np.asarray(Image.open(result)) if ending == "png" else np.load(result), done.stderr

    def run(self, model, picture, *options, way="default"):
        result, said = self.attempt(model, picture, *options, way=way)
        assert result is not None, said
        return result

    def refusal(self, model, picture, *options):
        result, said = self.attempt(model, picture, *options)
        assert result is None and said.startswith("error: ") and "please report" not in said, said
        return said


@pytest.fixture
def desk(tmp_path):
    return Desk(tmp_path)
