"""Small random changes to text, to bytes and to JSON."""

import json
import re
from collections.abc import Iterator, Sequence
from copy import deepcopy
from functools import cache
from random import Random
from typing import Any

NUMBERS = [
    *(0, 1, 2, 3, 7, 16, 31, 32, 33, 64, 255, 1025, 65537, -1, -2, 10**30),
    *(2**bits + step for bits in (31, 32, 40, 63, 64) for step in (-1, 0)),
    -(2**63),
]
_ODDITIES = [
    *'(){}[]<>,:=?*"\\%@#!^-+.',
    *("", "\0", "\n", "é", "²", "\u2028", "\x1b[2J", '"\\FF"', '""', "[]", "{}", "0x", "1e999"),
    *("nan", "0.5", "0xFFFFFFFF", "true", "unit", "none", "i0", "i7", "i128", "f80", "index"),
    "9" * 5000,
]
_VALUES = [None, True, 0.5, float("nan"), 1e308, "", "é\0", "\ud800", "..", [], [[]], {}, *NUMBERS]
_TOKEN = re.compile(r'"[^"\n]*"|[%@^#!][\w.$]+|\d+\.\d+|\d+|(?<=[\d?])x|\w[\w.]*|\s+|.', re.DOTALL)


@cache
def _sort_of(token: str) -> str:
    """Tokens of one sort can often stand for each other, so the result gets past the parser."""
    if token[0].isdigit():
        return "fraction" if "." in token else "number"
    if re.fullmatch(r"(u?i|b?f)\d\w*|index", token):
        return "element"
    if token[0].isalpha() and token != "x":
        return token.partition(".")[0] if "." in token else f"word {token[:2].isupper()}"
    return token[0]


def mutate_text(rng: Random, text: str, others: Sequence[str]) -> str:
    """`others` lend their tokens and lines."""
    for _ in range(rng.choice((1, 1, 1, 2, 4))):
        change = rng.choice((change_word, _change_lines, _change_tokens))
        text = change(rng, text, others) or text
    return text


def change_word(rng: Random, text: str, others: Sequence[str]) -> str:
    """For another of its sort. Each sort is as likely, however rare in the text."""
    tokens = _TOKEN.findall(text)
    words = [each for each in dict.fromkeys(tokens) if len(each.strip()) > 1 or each.isdigit()]
    sorts = list(dict.fromkeys(map(_sort_of, words)))
    if not sorts:
        return text
    sort = rng.choice(sorts + [each for each in sorts if each in ("number", "element", "%")] * 3)
    old = rng.choice([each for each in words if _sort_of(each) == sort])
    if sort == "number":
        pool = ["?", *map(str, NUMBERS)]
    else:
        lent = [] if sort == "%" else _TOKEN.findall(rng.choice(others))
        pool = [each for each in dict.fromkeys(words + lent) if _sort_of(each) == sort]
    new, places = rng.choice(pool), [at for at, each in enumerate(tokens) if each == old]
    # A type that changes everywhere is still used consistently.
    for at in places if sort != "%" and rng.random() < 0.7 else [rng.choice(places)]:
        tokens[at] = new
    return "".join(tokens)


def _change_lines(rng: Random, text: str, others: Sequence[str]) -> str:
    lines = text.splitlines(keepends=True)
    at, other = rng.randrange(len(lines)), rng.randrange(len(lines))
    match rng.randrange(4):
        case 0:
            del lines[at : at + rng.choice((1, 1, 3))]
        case 1:
            lines.insert(other, lines.pop(at))
        case 2:
            lines.insert(at, rng.choice(rng.choice(others).splitlines(keepends=True)))
        case _:
            lines[at] = lines[at][: rng.randrange(len(lines[at]))] + "\n"
    return "".join(lines)


def _change_tokens(rng: Random, text: str, _: Sequence[str]) -> str:
    tokens = _TOKEN.findall(text)
    at = rng.randrange(len(tokens))
    if rng.random() < 0.6:
        tokens[at : at + rng.randrange(2)] = [rng.choice(_ODDITIES)]
    else:
        end = at + rng.randint(1, 8)
        tokens[at:end] = tokens[at:end] * rng.choice((0, 0, 2, 2, 70, 2000))
    return "".join(tokens)


def mutate_bytes(rng: Random, data: bytes) -> bytes:
    """Most changes fall near the ends, where formats keep their structure."""
    changed = bytearray(data)
    for _ in range(rng.choice((1, 1, 2, 4))):
        reach = rng.randrange(min(rng.choice((64, 512, len(data))), len(changed)) or 1)
        at = reach if rng.random() < 0.7 else max(len(changed) - 1 - reach, 0)
        match rng.randrange(8):
            case 0:
                del changed[at : at + rng.choice((1, 4, len(data)))]
            case 1:
                changed[at:at] = rng.randbytes(rng.choice((1, 4, 64)))
            case 2 | 3 | 4:
                size = rng.choice((1, 2, 4, 8))
                changed[at : at + size] = (rng.choice(NUMBERS) % 256**size).to_bytes(size, "little")
            case _:
                changed[at : at + 1] = [x ^ 1 << rng.randrange(8) for x in changed[at : at + 1]]
    return bytes(changed)


def _places(tree: Any) -> Iterator[tuple[Any, Any]]:
    if isinstance(tree, dict | list):
        for key in tree if isinstance(tree, dict) else range(len(tree)):
            yield tree, key
            yield from _places(tree[key])


def mutate_tree(rng: Random, tree: Any) -> Any:
    """A copy of JSON's values with one changed, in JSON that a string holds too."""
    places = list(_places(tree := deepcopy(tree)))
    (holder, key), (donor, other) = rng.choice(places), rng.choice(places)
    old, draw = holder[key], rng.random()
    if draw < 0.15:
        del holder[key]
    elif draw < 0.3 and isinstance(holder, dict):
        holder[mutate_text(rng, key, [key])] = holder.pop(key)
    elif draw < 0.5:
        holder[key] = deepcopy(donor[other])
    elif draw < 0.9 and isinstance(old, str) and old.startswith('{"'):
        holder[key] = json.dumps(mutate_tree(rng, json.loads(old)))
    elif draw < 0.7 and isinstance(old, str) and old:
        holder[key] = mutate_text(rng, old, [old])
    else:
        holder[key] = rng.choice(_VALUES)
    return tree


def mutate_json(rng: Random, data: bytes) -> bytes:
    if rng.random() < 0.2:
        return mutate_bytes(rng, data)
    return json.dumps(mutate_tree(rng, json.loads(data))).encode()
