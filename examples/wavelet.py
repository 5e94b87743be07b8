"""One level of the integer wavelet transform in VMAF's ADM metric, for 8-bit pictures.

Prints a program with the functions @wavelet_8 and @wavelet_2, named for the height of their
groups. Each takes a picture of unsigned bytes, and gives libvmaf's bands a, v, h and d:

    python examples/wavelet.py > wavelet.mlir
    t81-run wavelet.mlir --entry wavelet_8 --inputs picture.npz
"""

from xdsl.dialects.builtin import DYNAMIC_INDEX, MemRefType, ModuleOp, TensorType, i8, i16, i32
from xdsl.dialects.func import FuncOp, ReturnOp

from t81.dialects.source.printer import print_module
from t81.passes.builder import Builder

LOW = (15826, 27411, 7345, -4240)
HIGH = (-4240, -7345, 27411, -15826)

WORDS = 32
"""The width of a group and of its tile. Each item owns a word of four pixels."""
INNER_WORDS = WORDS - 2
"""The first and last word of a row only serve their neighbours."""

PICTURE = TensorType(i8, [DYNAMIC_INDEX] * 2)
BANDS = TensorType(i16, [4, DYNAMIC_INDEX, DYNAMIC_INDEX])


def mirrored(index, size):
    """As in libvmaf, −1 reads sample 1, but `size` reads sample `size` − 1."""
    distance = index.max(0 - index)
    return distance.min(2 * size - 1 - distance).max(0)


def filtered(taps, samples, shift, middle=0):
    """With `middle` taken off each sample, and ties rounded up."""
    start = (1 << shift - 1) - middle * sum(taps)
    total = sum((sample * tap for sample, tap in zip(samples, taps, strict=True)), start)
    return total.apply("shrsi", shift)


def word_at(b, pixels, row, column):
    width = b.dim(pixels, 1)

    def inside():
        return [b.load(pixels, row, column, lanes=4, clip=True).bits_as(i32)]

    def at_border():
        four = (b.load(pixels, row, mirrored(column + n, width), clip=True) for n in range(4))
        return [sum(pixel.resize(i32) << 8 * n for n, pixel in enumerate(four))]

    return b.branch((column > -1) & (column <= width - 4), inside, at_border)[0]


def transform(b, picture, height):
    (pixels,) = b.open(picture)
    rows, columns = b.shape(pixels)
    shape = [4, rows.ceil_div(2), columns.ceil_div(2)]
    bands = b.alloc(i16, shape)
    groups = [shape[1].ceil_div(height), shape[2].ceil_div(2 * INNER_WORDS)]
    tile_rows, ends = 2 * height + 2, MemRefType(i32, [2, height, WORDS])
    shared = [MemRefType(i32, [tile_rows, WORDS]), ends, ends]

    with b.launch(groups, [height, WORDS], shared) as ((gy, gx), (y, x), (tile, firsts, lasts)):
        top, left = gy * (2 * height) - 1, gx * (4 * INNER_WORDS) - 4
        with b.group_for(tile_rows, WORDS) as (row, word):
            four = word_at(b, pixels, mirrored(top + row, rows), left + word * 4)
            b.store(four, tile, row, word)
        b.barrier()

        # The vertical pass. Its results stay with the item, but for the two at their ends.
        words = [b.load(tile, 2 * y + tap, x).bits_as(i8).resize(i32) for tap in range(4)]
        halves = [filtered(taps, words, shift=8, middle=128) for taps in (LOW, HIGH)]
        for half, four in enumerate(halves):
            b.store(four.lane(0), firsts, half, y, x)
            b.store(four.lane(3), lasts, half, y, x)
        b.barrier()

        def horizontal_pass():
            # The clamp changes nothing, but lets the compiler prove accesses in bounds and apart.
            word = (x - 1).apply("minui", INNER_WORDS - 1)
            row, column = gy * height + y, (gx * INNER_WORDS + word) * 2
            for half, four in enumerate(halves):
                before = b.load(lasts, half, y, word).spread(4)
                after = b.load(firsts, half, y, word + 2).spread(4)
                picks = ([4, 1], before), ([0, 2], four), ([1, 3], four), ([2, 4], after)
                samples = [four.shuffle(lanes, other) for lanes, other in picks]
                for band, taps in enumerate((LOW, HIGH), 2 * half):
                    pair = filtered(taps, samples, shift=16).resize(i16)
                    b.store(pair, bands, band, row, column, clip=True)

        b.branch((x > 0) & (x <= INNER_WORDS), horizontal_pass)
    return b.seal([bands], BANDS, shape)


def program(heights=(8, 2)):
    functions = [FuncOp(f"wavelet_{height}", ([PICTURE], [BANDS])) for height in heights]
    for function, height in zip(functions, heights, strict=True):
        function.args[0].name_hint = "picture"
        b = Builder(function)
        with b.inside(function.body.block) as (picture,):
            b.emit(ReturnOp, [transform(b, picture, height)])
    return print_module(ModuleOp(functions))


if __name__ == "__main__":
    print(program(), end="")
