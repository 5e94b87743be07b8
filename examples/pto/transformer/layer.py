"""A transformer layer as a graph of six PTO kernels: causal attention, then a gated SiLU MLP.

Run this file to check the layer against NumPy.
"""

from pathlib import Path
from typing import NamedTuple

import numpy as np

from t81.runtime import TileGraph

KERNELS = Path(__file__).parent
HEAD = 64
BLOCKS = 8
TOLERANCE = 2e-5
"""Against float64. Outputs reach about 6, where this is some 40 roundings of a float32."""


class Weights(NamedTuple):
    attention_gain: np.ndarray
    query: np.ndarray
    key: np.ndarray
    value: np.ndarray
    output: np.ndarray
    mlp_gain: np.ndarray
    gate: np.ndarray
    up: np.ndarray
    down: np.ndarray


def random_layer(tokens: int, width: int, hidden: int) -> tuple[np.ndarray, Weights]:
    """An input and weights. The sizes are multiples of 64, and the first two at most 1024."""
    rng = np.random.default_rng(0)

    def matrix(rows: int, cols: int) -> np.ndarray:
        return rng.standard_normal((rows, cols), np.float32) / rows**0.5

    attention = [matrix(width, width) for _ in range(4)]
    mlp = matrix(width, hidden), matrix(width, hidden), matrix(hidden, width)
    gains = rng.uniform(0.5, 1.5, (2, width)).astype(np.float32)
    x = rng.standard_normal((tokens, width), np.float32)
    return x, Weights(gains[0], *attention, gains[1], *mlp)


def causal_mask(tokens: int) -> np.ndarray:
    return np.triu(np.full((tokens, tokens), -np.inf, np.float32), 1)


def add_layer(graph: TileGraph, x: np.ndarray, weights: Weights) -> np.ndarray:
    """Gives the array that a run will fill. No launch names another: the graph finds the order."""
    tokens, width = x.shape

    def launch(kernel: str, *arguments: object) -> None:
        graph.launch(KERNELS / f"{kernel}.pto", *arguments, blocks=BLOCKS)

    def rmsnorm(x: np.ndarray, gain: np.ndarray) -> np.ndarray:
        launch("rmsnorm", x, gain, y := np.empty_like(x), tokens, width)
        return y

    def project(x: np.ndarray, weight: np.ndarray) -> np.ndarray:
        k, n = weight.shape
        launch("matmul", x, weight, y := np.empty((tokens, n), np.float32), tokens, n, k, n, n)
        return y

    def combine(kernel: str, first: np.ndarray, second: np.ndarray) -> np.ndarray:
        launch(kernel, first, second, y := np.empty_like(first), y.size)
        return y

    normal, mask = rmsnorm(x, weights.attention_gain), causal_mask(tokens)
    q, k, v = (project(normal, each) for each in (weights.query, weights.key, weights.value))
    context = np.empty_like(x)
    # The heads write their own columns of one array, so they can all run at once.
    for column in range(0, width, HEAD):
        q_head, k_head, v_head, out = (each.reshape(-1)[column:] for each in (q, k, v, context))
        scores = np.empty((tokens, tokens), np.float32)
        launch("scores", q_head, k_head, scores, tokens, width)
        launch("softmax", scores, mask, HEAD**-0.5, tokens, tokens)
        launch("matmul", scores, v_head, out, tokens, HEAD, tokens, width, width)
    x = combine("residual", x, project(context, weights.output))

    normal = rmsnorm(x, weights.mlp_gain)
    gated = combine("silu_gate", project(normal, weights.gate), project(normal, weights.up))
    return combine("residual", x, project(gated, weights.down))


def reference(x: np.ndarray, weights: Weights) -> np.ndarray:
    """The same layer in NumPy, at the precision of `x`."""
    tokens, width = x.shape

    def rmsnorm(x: np.ndarray, gain: np.ndarray) -> np.ndarray:
        return x / np.sqrt((x * x).mean(1, keepdims=True) + 1e-6) * gain

    normal = rmsnorm(x, weights.attention_gain)
    q, k, v = (
        (normal @ each).reshape(tokens, -1, HEAD).swapaxes(0, 1)
        for each in (weights.query, weights.key, weights.value)
    )
    scores = q @ k.swapaxes(1, 2) * HEAD**-0.5 + causal_mask(tokens)
    powers = np.exp(scores - scores.max(2, keepdims=True))
    context = powers / powers.sum(2, keepdims=True) @ v
    x = x + context.swapaxes(0, 1).reshape(tokens, width) @ weights.output

    normal = rmsnorm(x, weights.mlp_gain)
    gate = normal @ weights.gate
    return x + (gate / (1 + np.exp(-gate)) * (normal @ weights.up)) @ weights.down


def main() -> None:
    x, weights = random_layer(tokens=256, width=256, hidden=768)
    graph = TileGraph()
    y = add_layer(graph, x, weights)
    graph.run()
    error = np.abs(y - reference(x.astype(np.float64), weights)).max()
    print(f"{len(graph)} launches; the largest error against float64 is {error:.1e}")
    raise SystemExit(0 if error <= TOLERANCE else 1)


if __name__ == "__main__":
    main()
