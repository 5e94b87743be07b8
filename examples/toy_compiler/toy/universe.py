"""What xDSL's tools see of this package."""

from xdsl.universe import Universe

from .dialect import TOY
from .lowering import LowerToy

UNIVERSE = Universe(all_dialects={"toy": lambda: TOY}, all_passes={"lower-toy": lambda: LowerToy})
