"""Write the encoder's layers as an ONNX graph without weights. It needs the `onnx` package.

The model's repository is read only for its safetensors file, whose weights are handed to this graph at load time.
"""

import numpy as np
from onnx import TensorProto, helper, numpy_helper

from evenhand.scorers.sentence_model.network import DIMENSIONS, GRAPH_FILE, LAYERS, graph_weights
from evenhand.scorers.sentence_model.pretrained import map_tensors

ATTENTION_HEADS = 12
EPSILON = 1e-12
# ONNX Runtime's own fused operators.
FUSED = "com.microsoft"


def main() -> None:
    nodes = []

    def add(operator: str, *inputs: str, **attributes) -> str:
        nodes.append(helper.make_node(operator, inputs, [f"_{len(nodes)}"], **attributes))
        return nodes[-1].output[0]

    def add_back(states: str, hidden: str, name: str) -> str:
        product = add("MatMul", hidden, f"{name}.weight")
        weights = (f"{name}_norm.weight", f"{name}_norm.bias", f"{name}.bias")
        return add("SkipLayerNormalization", product, states, *weights, domain=FUSED, epsilon=EPSILON)

    zero = add("Constant", value=numpy_helper.from_array(np.zeros(1, np.int64)))
    positions = add("Slice", "positions", zero, add("Shape", "words", start=1, end=2))
    states = add("LayerNormalization", add("Add", "words", positions), "norm.weight", "norm.bias", epsilon=EPSILON)
    for layer in range(LAYERS):
        weights = (f"{layer}.attention.weight", f"{layer}.attention.bias")
        attended = add("Attention", states, *weights, domain=FUSED, num_heads=ATTENTION_HEADS)
        states = add_back(states, attended, f"{layer}.merge")
        wide = add("BiasGelu", add("MatMul", states, f"{layer}.widen.weight"), f"{layer}.widen.bias", domain=FUSED)
        states = add_back(states, wide, f"{layer}.narrow")
    means = add("ReduceMean", states, axes=[1], keepdims=0)
    graph = helper.make_graph(
        nodes,
        "encoder",
        [helper.make_tensor_value_info("words", TensorProto.FLOAT, ["sentences", "tokens", DIMENSIONS])],
        [helper.make_tensor_value_info(means, TensorProto.FLOAT, ["sentences", DIMENSIONS])],
        [_placeholder(name, weight.shape) for name, weight in graph_weights(map_tensors()).items()],
    )
    opsets = [helper.make_opsetid("", 17), helper.make_opsetid(FUSED, 1)]
    GRAPH_FILE.write_bytes(helper.make_model(graph, opset_imports=opsets, ir_version=8).SerializeToString())


def _placeholder(name: str, shape: tuple[int, ...]) -> TensorProto:
    tensor = TensorProto(name=name, dims=shape, data_type=TensorProto.FLOAT, data_location=TensorProto.EXTERNAL)
    tensor.external_data.add(key="location", value="supplied-at-load-time")
    return tensor


if __name__ == "__main__":
    main()
