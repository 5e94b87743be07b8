"""Loads object code into this process."""

import ctypes

from ..backends.frame import ENTRY_SYMBOL
from ..backends.llvm.untyped import binding
from .loading import HELD_OVER_FORKS

ENTRY_TYPE = ctypes.CFUNCTYPE(ctypes.c_bool, ctypes.c_void_p)
# Any thread may take it, to unload a library.
HELD_OVER_FORKS.append(binding.ffi.lib._lock)


class Library:
    """The code stays loaded for as long as this lives. A call releases the GIL."""

    def __init__(self, *codes: bytes | str, **symbols: int) -> None:
        """Each code is an object file, or LLVM IR.

        `symbols` gives the addresses of functions that they call beyond the C library's.
        """
        builder = binding.JITLibraryBuilder().add_current_process()
        for code in codes:
            (builder.add_ir if isinstance(code, str) else builder.add_object_img)(code)
        for name, address in symbols.items():
            builder.import_symbol(name, address)
        binding.initialize_native_target()
        binding.initialize_native_asmprinter()
        # JITLink keeps an object's sections together, which the small code model needs. What it
        # links keeps the JIT alive. A shared one would never give back 10 kB of each library.
        jit = binding.create_lljit_compiler(use_jit_link=True)
        self._loaded = builder.export_symbol(ENTRY_SYMBOL).link(jit, "t81")
        self.entry = ENTRY_TYPE(self._loaded[ENTRY_SYMBOL])
