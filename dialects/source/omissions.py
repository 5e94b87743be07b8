"""How a dialect that mirrors another project's says what it leaves out."""

from abc import ABC, abstractmethod

from xdsl.dialect_interfaces import DialectInterface


class Omissions(DialectInterface, ABC):
    @abstractmethod
    def reason(self, name: str) -> str | None:
        """The rest of a sentence that begins with this name of an op or a type, if it is known."""
