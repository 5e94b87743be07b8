"""Other ways to write the same op: those from before ptoas 0.80, and its generic form."""

from collections.abc import Mapping

from xdsl.dialects.builtin import IntegerAttr
from xdsl.ir import Attribute

OLDER_NAMES = {
    "load_scalar": "load",
    "store_scalar": "store",
    "ptrtoint": "castptr",
    "inttoptr": "castptr",
}

# Where ptoas's generic form does not have the operands in written order.
STORED_ORDERS = {
    **dict.fromkeys(("tmov", "tstore"), ("a", "d", "fp", "quant")),
    **dict.fromkeys(("textract", "tinsert"), ("a", "row", "col", "d", "fp", "quant")),
}


def modernized(attributes: Mapping[str, Attribute]) -> dict[str, Attribute]:
    current = dict(attributes)
    if "sat_mode" in current:
        current["satmode"] = current.pop("sat_mode")
    if isinstance(is_high := current.get("isMSB"), IntegerAttr) and "byte" not in current:
        del current["isMSB"]
        current["byte"] = IntegerAttr(int(bool(is_high.value.data)), 32)
    return current
