"""Runs a language model with MX linear layers, beside torchao's. See docs/pytorch.md.

The exit status is 1 if one of our layers gives a row other bits in a batch than alone.
"""

import argparse
import copy
import math
import statistics
import sys
import time
from collections.abc import Iterator
from pathlib import Path

import torch
from emulation import ELEMENTS, emulate_linear_layers
from torch import Tensor
from torch.nn import Linear, Module
from transformers import AutoModelForCausalLM, AutoTokenizer

from t81.arrays.torch import MXLinear, replace_linear_layers
from t81.dialects.formats import ACCUMULATIONS, BLOCK_FORMATS, pairing_conflict

PROMPT_TOKENS, TIMED_TOKENS, ROUNDS = 32, 4, 4
BATCH_ROWS, ROWS_APART = 256, 37


def variants(format: str) -> list[str]:
    """Our accumulations that have the format, and torchao if it does."""
    block = BLOCK_FORMATS[format]
    ours = [each for each in ACCUMULATIONS if not pairing_conflict(block, block, each)]
    return ours + ["torchao"] * (format in ELEMENTS)


def converted(original: Module, format: str, variant: str) -> Module:
    """The output head stays in float32, as `t81-quantize` leaves it."""
    model = copy.deepcopy(original, {id(each): each for each in original.parameters()})
    if variant == "torchao":
        emulate_linear_layers(model.base_model, format)
    else:
        replace_linear_layers(model.base_model, format, accumulate=variant)
    return model


def print_row(name: str, cells: dict[str, str], columns: list[str]) -> None:
    print(f"{name:<12}", *(f"{cells.get(each, '-'):>14}" for each in columns), flush=True)


def print_heading(title: str, *more: str) -> list[str]:
    columns = [*ACCUMULATIONS, "torchao", *more]
    print(f"\n{title}")
    print_row("format", {each: each for each in columns}, columns)
    return columns


def perplexity(model: Module, tokens: Tensor) -> str:
    return f"{math.exp(model(tokens, labels=tokens).loss):.2f}"


def report_perplexity(original: Module, tokens: Tensor, formats: list[str]) -> None:
    title = f"Perplexity on {tokens.numel()} tokens; unquantized, {perplexity(original, tokens)}"
    columns = print_heading(title)
    for format in formats:
        cells = {
            each: perplexity(converted(original, format, each), tokens) for each in variants(format)
        }
        print_row(format, cells, columns)


def decoding_times(model: Module, tokens: Tensor) -> Iterator[float]:
    """The seconds that each step after the prompt takes. All models are fed the same text."""
    cache = model(tokens[:, :PROMPT_TOKENS]).cache
    for token in tokens[:, PROMPT_TOKENS:].split(1, dim=1):
        start = time.perf_counter()
        model(token, cache=cache).logits.argmax()
        yield time.perf_counter() - start


def tokens_per_second(models: dict[str, Module], tokens: Tensor) -> dict[str, float]:
    """The models take turns, so that a drift in the machine's speed reaches them all."""
    steps = {name: decoding_times(model, tokens) for name, model in models.items()}
    times: dict[str, list[float]] = {name: [] for name in models}
    for _ in range(ROUNDS):
        for name, step in steps.items():
            next(step)  # It refills the processor's caches.
            times[name] += [next(step) for _ in range(TIMED_TOKENS)]
    return {name: 1 / statistics.median(each) for name, each in times.items()}


def report_speed(original: Module, tokens: Tensor, formats: list[str]) -> None:
    title = f"Tokens per second for one sequence, with threads: {torch.get_num_threads()}"
    columns = print_heading(title, "unquantized", "block/torchao")
    for format in formats:
        models = {each: converted(original, format, each) for each in variants(format)}
        rates = tokens_per_second(models | {"unquantized": original}, tokens)
        if "torchao" in rates:
            rates["block/torchao"] = rates["block"] / rates["torchao"]
        print_row(format, {name: f"{rate:.3g}" for name, rate in rates.items()}, columns)


def is_invariant(layer: Module, batch: Tensor) -> bool:
    """Whether rows have the same bits alone and in the batch, on one thread and on two."""
    threads, results = torch.get_num_threads(), []
    for count in (1, 2):
        torch.set_num_threads(count)
        results.append(layer.forward(batch)[::ROWS_APART])
        results.append(torch.cat([layer.forward(row[None]) for row in batch[::ROWS_APART]]))
    torch.set_num_threads(threads)
    first, *others = (each.view(torch.int32) for each in results)
    return all(torch.equal(first, each) for each in others)


def check_layers(model: Module, tokens: Tensor) -> list[bool]:
    """Tries each linear layer on the input that the text gives it."""
    verdicts: list[bool] = []
    for layer in model.base_model.modules():
        if isinstance(layer, Linear | MXLinear):
            layer.register_forward_pre_hook(
                lambda layer, inputs: verdicts.append(is_invariant(layer, inputs[0].flatten(0, -2)))
            )
    model.base_model(tokens[:, :BATCH_ROWS])
    return verdicts


def report_invariance(original: Module, tokens: Tensor, formats: list[str]) -> None:
    title = "Layers that give a row the same bits alone and in a batch, on one thread and two"
    columns = print_heading(title)
    for format in formats:
        verdicts = {
            each: check_layers(converted(original, format, each), tokens)
            for each in variants(format)
        }
        cells = {name: f"{sum(each)} of {len(each)}" for name, each in verdicts.items()}
        print_row(format, cells, columns)
        if not all(all(verdicts.get(each, [])) for each in ACCUMULATIONS):
            sys.exit(f"error: expected the same bits from every {format} layer")


REPORTS = {"perplexity": report_perplexity, "speed": report_speed, "invariance": report_invariance}


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    add = parser.add_argument
    add("reports", nargs="*", choices=REPORTS, help="by default all")
    add("--model", default="HuggingFaceTB/SmolLM2-135M-Instruct", help="a hub's name or a folder")
    add("--format", action="append", choices=BLOCK_FORMATS, help="may be repeated; by default all")
    add("--threads", type=int, default=1, help="by default 1")
    options = parser.parse_args()
    if options.threads < 1:
        parser.error(f"expected at least 1 thread, found {options.threads}")

    torch.set_num_threads(options.threads)
    try:
        model = AutoModelForCausalLM.from_pretrained(options.model, dtype=torch.float32)
        tokenizer = AutoTokenizer.from_pretrained(options.model)
    except (OSError, ValueError) as error:
        sys.exit(f"{options.model}: error: {error}")
    text = Path(__file__).with_name("text.txt").read_text()
    tokens = tokenizer(text, return_tensors="pt").input_ids
    for name in options.reports or REPORTS:
        with torch.inference_mode():
            REPORTS[name](model, tokens, options.format or list(BLOCK_FORMATS))


if __name__ == "__main__":
    main()
