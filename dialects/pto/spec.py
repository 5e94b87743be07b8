"""A row of the op tables."""

import re
from collections.abc import Mapping
from functools import cached_property

from .kinds import Kind, kind_named
from .options import Option
from .syntax import Form, compile_form


class Row:
    """Ops that differ only in name.

    `syntax` is a template, as `syntax.py` describes, or several under the names of their forms.
    Tile ops have a shorthand, `a, b, [tmp] -> d`, in which a role is a vec tile unless
    `USUAL_KINDS` or a suffix such as `a:left` says otherwise. `results` lists kinds. `in_place`
    says whether a destination may share bytes with a source. Element types cut across rows, so
    they have their own table, in `legal_elements.py`.
    """

    def __init__(
        self,
        family: str,
        mnemonics: str,
        syntax: str | Mapping[str, str | tuple[str, ...]],
        meaning: str,
        /,
        *,
        results: str = "",
        in_place: bool = True,
        **options: Option,
    ) -> None:
        self.family = family
        self.mnemonics = mnemonics.split()
        self.syntax = [
            (form, each)
            for form, ways in ({"": syntax} if isinstance(syntax, str) else syntax).items()
            for each in ([ways] if isinstance(ways, str) else ways)
        ]
        self.meaning = meaning
        self.result_kinds = results.split()
        self.in_place = in_place
        self.options = options

    @cached_property
    def forms(self) -> list[Form]:
        return [compile_form(name, _template(each), self.options) for name, each in self.syntax]

    @cached_property
    def results(self) -> list[Kind]:
        return [kind_named(name) for name in self.result_kinds]


def _template(syntax: str) -> str:
    """Expands the shorthand. A `{..}` before its arrow puts the attributes inside `ins`."""
    if not re.match(r"[a-z][^%$^]* -> [a-z]", syntax):
        return syntax
    ins, outs = syntax.split(" -> ")
    inside, after = ("{..}", "~<{..}>") if "{..}" in ins else ("~<{..}>", "{..}")
    ins = ins.removesuffix(" {..}")
    return f" ins({_operands(ins)}{inside} : !) outs({_operands(outs)} : !){after}"


def _operands(roles: str) -> str:
    marks = (f"<, %{role[1:-1]}>" if role[0] == "[" else f", %{role}" for role in roles.split(", "))
    return "".join(marks).removeprefix(", ")
