"""When a product of block formats is better computed as its transpose. This imports no xDSL."""

_FEW_COLUMNS, _MANY_ROWS = 12, 64


def is_tall(rows: int | None, columns: int | None) -> bool:
    """The transposed product has the same bits, fills its vectors, and keeps the large side packed.

    `None` is a size that is not known yet.
    """
    return columns is not None and columns <= _FEW_COLUMNS and (rows is None or rows >= _MANY_ROWS)
