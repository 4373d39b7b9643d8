"""Builds small ONNX graphs, and runs them in ONNX Runtime."""

import numpy as np
import onnxruntime
from onnx import TensorProto, helper, numpy_helper


class Builder:
    def __init__(self, seed=0, opset=19):
        self.nodes, self.constants, self.opset = [], [], opset
        self.random = np.random.default_rng(seed)

    def constant(self, numbers):
        numbers = np.asarray(numbers)
        name = f"c{len(self.constants)}"
        self.constants.append(
            numpy_helper.from_array(numbers.astype("f") if numbers.dtype.kind == "f" else numbers, name)
        )
        return name

    def __call__(self, operator, *inputs, count=1, **attributes):
        names = [item if isinstance(item, str) else self.constant(item) for item in inputs]
        outputs = [f"t{len(self.nodes)}_{place}" for place in range(count)]
        self.nodes.append(helper.make_node(operator, names, outputs, **attributes))
        return outputs[0] if count == 1 else outputs

    def conv(self, x, inputs, outputs, side=3, gain=1.0, **attributes):
        weights = self.random.normal(0, gain / side / inputs**0.5, (outputs, inputs, side, side))
        return self("Conv", x, weights, self.random.normal(0, 0.1, outputs), **{"pads": [side // 2] * 4} | attributes)

    def model(self, output, shape=(1, 3, "h", "w"), raw=False, inputs=(), outputs=(), **metadata):
        """Its input is `x`. A raw one takes planes as they are stored."""
        ports = [("x", shape), *inputs]
        graph = helper.make_graph(
            self.nodes,
            "test",
            [helper.make_tensor_value_info(name, TensorProto.FLOAT, shape) for name, shape in ports],
            [helper.make_tensor_value_info(name, TensorProto.FLOAT, None) for name in (output, *outputs)],
            self.constants,
        )
        model = helper.make_model(graph, opset_imports=[helper.make_opsetid("", self.opset)], ir_version=9)
        helper.set_model_props(model, ({"planelink": "{}"} if raw else {}) | metadata)
        return model


def reference(model, x, **others):
    options = onnxruntime.SessionOptions()
    options.log_severity_level = 4
    options.graph_optimization_level = onnxruntime.GraphOptimizationLevel.ORT_DISABLE_ALL
    return onnxruntime.InferenceSession(model.SerializeToString(), options).run(None, {"x": x.astype("f"), **others})[0]


def of_picture(model, picture):
    """Rows, columns and channels, both in and out."""
    return reference(model, picture.transpose(2, 0, 1)[None])[0].transpose(1, 2, 0)
