"""Arrays in `.npz` files. Nothing is ever pickled or unpickled."""

from collections.abc import Mapping
from io import BytesIO
from typing import Any
from zipfile import ZIP_DEFLATED, ZIP_STORED, BadZipFile, ZipFile

import numpy as np
from numpy.lib.format import read_array, write_array
from numpy.typing import NDArray

from ..dialects.diagnostics import Diagnostic
from .output_file import write_output


def read_npz(path: str) -> dict[str, NDArray[Any]]:
    try:
        with ZipFile(path) as archive:
            return {
                member.removesuffix(".npy"): _read_member(archive, member, path)
                for member in archive.namelist()
            }
    except OSError as error:
        raise Diagnostic(f"cannot read {path}: {error.strerror}") from None
    except (BadZipFile, NotImplementedError, ValueError) as error:
        message = f"expected {path} to be an .npz file, as numpy.savez writes: {error}"
        raise Diagnostic(message) from None


def _read_member(archive: ZipFile, member: str, path: str) -> NDArray[Any]:
    try:
        # NumPy writes no others, and with them a few bytes could ask for all memory at once.
        if archive.getinfo(member).compress_type not in (ZIP_STORED, ZIP_DEFLATED):
            raise ValueError("expected it stored or deflated, found another compression")
        with archive.open(member) as stream:
            array = read_array(stream, allow_pickle=False)
            # The checksum is only compared at the member's end.
            if stream.read(1):
                raise ValueError("there is more data than its shape holds")
            return array
    except Exception as error:
        # Damage may surface from zipfile, a decompressor, Python's tokenizer or NumPy.
        raise Diagnostic(f"cannot read {member!r} in {path}: {error}") from None


def write_npz(path: str, arrays: Mapping[str, NDArray[Any]]) -> None:
    """Unlike `numpy.savez`, it adds no suffix to the path and reserves no name."""
    data = BytesIO()
    with ZipFile(data, "w") as archive:
        for name, array in arrays.items():
            with archive.open(f"{name}.npy", "w", force_zip64=True) as stream:
                write_array(stream, _portable(array), allow_pickle=False)
    write_output(path, data.getbuffer())


def _portable(array: NDArray[Any]) -> NDArray[Any]:
    """The format cannot name ml_dtypes' floats, so they travel as their bits."""
    is_numpys_own = array.dtype.type.__module__ == np.__name__
    return array if is_numpys_own else array.view(f"u{array.itemsize}")
