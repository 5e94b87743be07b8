"""When a product of block formats is better computed as its transpose. This imports no xDSL."""

_FEW_COLUMNS, _MANY_ROWS = 12, 64
_VERY_FEW_COLUMNS = 3
"""So few cost little more as rows, even if the product turns out to have only one."""


def is_tall(rows: int | None, columns: int | None) -> bool:
    """The transposed product has the same bits, fills its vectors, and keeps the large side packed.

    `None` is a size that is not known yet.
    """
    if columns is None or rows is None:
        return columns is not None and columns <= _VERY_FEW_COLUMNS
    return columns <= _FEW_COLUMNS and rows >= _MANY_ROWS
