"""`t81-quantize`: convert a checkpoint to an MX format, or measure what that would lose."""

import argparse
import gc
import os
from collections.abc import Callable, Collection, Sequence

from ..dialects.formats import BLOCK_FORMATS, ROUNDINGS, SCALE_RULES
from .command import run_command

LAYOUT_NAMES = ("native", "compressed-tensors", "modelopt", "gpt-oss", "gpt-oss-original", "gguf")

_OBJECTS_PER_COLLECTION = 30_000

_EXAMPLES = """examples:
  t81-quantize model/ -o model-mxfp4/
  t81-quantize model.gguf -o model-nvfp4.gguf --format nvfp4
  t81-quantize model.safetensors --compare --plot formats.png

Exit status: 0 success; 1 bad input or a failed write; 2 bad usage."""


def main(argv: Sequence[str] | None = None) -> int:
    def run() -> None:
        options = _parse(argv)
        if argv is None:
            # A comparison compiles dozens of programs, whose garbage would pile up.
            gc.set_threshold(_OBJECTS_PER_COLLECTION)
        # Imported here so that `--help` is quick and Ctrl-C is already quiet while NumPy loads.
        from .quantize_driver import run_quantize

        run_quantize(options)

    return run_command(run, owns_process=argv is None)


def _parse(argv: Sequence[str] | None) -> argparse.Namespace:
    parser = _option_parser()
    options = parser.parse_args(argv)
    formats = options.format or (list(BLOCK_FORMATS) if options.compare else ["mxfp4"])
    rules = options.scale_rule or SCALE_RULES[: None if options.compare else 1]
    if formats == ["nvfp4"] and options.scale_rule not in (None, [SCALE_RULES[0]]):
        parser.error("expected no --scale-rule for nvfp4, which has none")
    options.pairs = [
        (format, rule)
        for format in formats
        for rule in (SCALE_RULES[:1] if BLOCK_FORMATS[format].has_tensor_scale else rules)
    ]
    if options.output is not None and len(options.pairs) > 1:
        parser.error("expected one format and one scale rule with -o; leave it out to compare")
    if options.output is None and (options.layout or options.swizzle):
        parser.error("expected -o with --layout or --swizzle")
    outputs = [each for each in (options.output, options.report, options.plot) if each is not None]
    if "" in outputs or len({os.path.realpath(each) for each in outputs}) < len(outputs):
        parser.error("expected a name of its own for each of -o, --report and --plot")
    return options


def _option_parser() -> argparse.ArgumentParser:
    parser = argparse.ArgumentParser(
        "t81-quantize",
        usage="%(prog)s INPUT [-o OUTPUT] [options]",
        description="Quantizes a checkpoint's weights, and reports what each one loses.",
        epilog=_EXAMPLES,
        formatter_class=argparse.RawDescriptionHelpFormatter,
    )
    add = parser.add_argument
    add(
        "input", metavar="INPUT", help="a .safetensors or .gguf file, an index, or a model's folder"
    )
    add(
        "-o",
        "--output",
        help="a .safetensors or .gguf file, or else a new folder; without it, only measures",
    )
    for flag, choices, default in (
        ("--format", BLOCK_FORMATS, "mxfp4"),
        ("--scale-rule", SCALE_RULES, SCALE_RULES[0]),
    ):
        text = f"among {', '.join(choices)}; by default {default}. Several are compared"
        add(flag, metavar="NAME[,NAME]", type=_list_of(choices), action="extend", help=text)
    roundings = [each for each in ROUNDINGS if each != "stochastic"]
    add("--rounding", default="even", choices=roundings, help="of elements; by default even")
    add("--compare", action="store_true", help="every format and scale rule, where none is named")
    add(
        "--only",
        metavar="PATTERN",
        action="append",
        default=[],
        help="quantizes just these, as in '*.mlp.*', even embeddings and vectors",
    )
    add("--skip", metavar="PATTERN", action="append", default=[], help="leaves these alone too")
    add("--axis", metavar="N", type=int, help="that blocks run along; by default the inputs' axis")
    add("--layout", metavar="NAME", choices=LAYOUT_NAMES, help=f"among {', '.join(LAYOUT_NAMES)}")
    add("--swizzle", action="store_true", help="stores scales in tiles of 128x4")
    add("--swizzled-input", action="store_true", help="says that the input's MX scales are so")
    add("--report", metavar="FILE.json", help="gets every tensor's figures")
    add("--plot", metavar="FILE", type=_picture, help="draws them, as .png, .svg or .pdf")
    add("-q", "--quiet", action="store_true", help="prints only the totals")
    return parser


def _list_of(choices: Collection[str]) -> Callable[[str], list[str]]:
    def names(text: str) -> list[str]:
        for name in (found := [each.strip() for each in text.split(",")]):
            if name not in choices:
                raise argparse.ArgumentTypeError(f"expected {', '.join(choices)}, found {name!r}")
        return found

    return names


def _picture(text: str) -> str:
    if not text.lower().endswith((".png", ".svg", ".pdf")):
        raise argparse.ArgumentTypeError(f"expected a .png, .svg or .pdf file, found {text!r}")
    return text
