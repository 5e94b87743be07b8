"""The PTO machine without data: who runs when, and whether anything races or hangs.

The oracle feeds it steps as its cores run, and the launcher feeds it the record of a compiled
run. It does not import xDSL.
"""

from ....dialects.pto_machine.wording import Site
from .schedule import Machine
from .steps import Argument, Perform, Step

__all__ = ["Argument", "Machine", "Perform", "Site", "Step"]
