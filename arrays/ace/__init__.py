"""A model of x86 ACE on NumPy arrays: each instruction by its lower-case mnemonic, and matmul.

Instructions work on raw bits. An operand is any array whose items have the lane's width, or
integers that fit it, and results are unsigned. Floats that are multiplied or converted must have
the format that the instruction reads. A register is the last axis, a tile the last two,
[row, column], and the block scale register 128 bytes. Any axes before those are a batch; they
broadcast against each other, and so do arrays given for `index`, `a_group`, `b_group` or `imm8`.
Converts and `vpmovssdb` take any number of lanes. Operands come in Intel's order, so a bias comes
before its source.

Every function takes `profile`, which is `spec` or `sde`, and `backend` and `threads`.

```python
ones = [0x38] * 64  # 1.0 in E4M3
tile = ace.top4mxhf8ps(ace.tilezero(), ones, ones, ace.bsrinit())  # 0x40800000, or 4.0, throughout
```
"""

from typing import TYPE_CHECKING

from .epilogues import Step
from .functions import FUNCTIONS, Function
from .matrices import matmul
from .panels import pack

globals().update(FUNCTIONS)

__all__ = ["Step", "matmul", "pack"]
__all__.extend(FUNCTIONS)  # pyright: ignore[reportUnsupportedDunderAll]

if TYPE_CHECKING:

    def __getattr__(mnemonic: str) -> Function: ...
