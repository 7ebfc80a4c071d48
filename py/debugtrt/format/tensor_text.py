"""Take the values of tensors out of text that debugtrt did not write.

Exceptions and TensorRT's log quote whole tensors, and recordings are made to be shared.
Each quotation becomes its shape and dtype, such as `<(2, 8)@float32>`, with `?` for what
the text does not tell. A lone number can't be told from a size or an index, and stays.
"""

from __future__ import annotations

import re

_MAX_RANK = 8  # TensorRT's limit, so a longer list of integers is not a shape
_NUMBER = r"(?:(?:\d+\.?\d*|\.\d+)(?:[eE][-+]?\d+)?j?|nanj?|infj?|True|False)"
# What may stand between the brackets. `\n` is spelled out where a message was repr'd.
_CONTENTS = re.compile(r"(?:[-+\d\s,.\[\]]|(?<=[\d.])[eEj]|nan|inf|True|False|\\n)*")
_START = re.compile(
    r"(?P<call>(?<![\w.])(?:tensor|array|Parameter|(?:np|numpy)\.(?:float|u?int)\d+)\()"
    rf"|(?P<bracket>\[)(?=[\[\s]*[-+]?{_NUMBER})"
)
_KEYWORDS = re.compile(r"(?:,(?:\s|\\n)*\w+=(?:\([\d, ]*\)|[^,()\s]+))*")
# TensorRT's kernel generator prints `name-{0.5, 1, ...}(f32[..` and `name-0.5F:(f32[..`.
_IN_BRACES = re.compile(r"(-?)\{(?:[-+\d\s,.]|(?<=\d)[eE]|nan|inf)+(?:\}|(?=\)?$))")
_SCALAR = re.compile(rf"--?{_NUMBER}[A-Za-z]{{0,2}}(?=:\([a-z]+\d*\[)")


def without_values(text: str, lists: bool = True) -> str:
    """Replace the tensors quoted in `text` and, with `lists`, what looks like a `tolist()`."""
    text = _SCALAR.sub("-<value>", _IN_BRACES.sub(_braces, text))
    parts: list[str] = []
    done = 0
    for start in _START.finditer(text):
        if start.start() < done:
            continue
        first = start.end() if start["call"] else start.start()
        body = _body(text, first)
        end = first + len(body)
        if start["call"] and re.search(_NUMBER, body):
            body = _summary(body, start["call"], _matched(_KEYWORDS, text, end))
        elif start["bracket"] and _is_data(body, lists):
            body = _summary(body, "", "")
        parts += text[done:first], body
        done = end
    return "".join(parts) + text[done:]


def _matched(pattern: re.Pattern[str], text: str, start: int) -> str:
    found = pattern.match(text, start)
    return found[0] if found else ""


def _braces(found: re.Match[str]) -> str:
    is_set_of_sizes = not found[1] and "." not in found[0]
    return found[0] if is_set_of_sizes else f"{found[1]}{{<values>}}"


def _body(text: str, start: int) -> str:
    """The number or bracketed list at `start`. If the text was cut off, what is left of it."""
    depth, end = 0, start
    while end < len(text):
        # Match in pieces, so that many short lists in a row are not each scanned to the end.
        found = _CONTENTS.match(text, end, end + 256)
        piece = found[0] if found else ""
        if not piece:
            break
        for mark in re.finditer(r"[\[\],]", piece):
            depth += {"[": 1, "]": -1, ",": 0}[mark[0]]
            if depth <= 0:
                closes = depth == 0 and mark[0] == "]"
                return text[start : end + mark.start() + closes]
        end += len(piece)
    return text[start:end]


def _is_data(body: str, lists: bool) -> bool:
    """Whether a bare `[...]` holds values, and not a shape, a range or a scale factor."""
    if re.search(r"[\w.] +[-+]?(?:\d|nan|inf|True|False)", body):
        return True  # NumPy prints no commas
    if "," not in body and re.search(r"\.\d{3}", body):
        return True  # an array of one value, which has no separator to go by
    longest = max(row.count(",") for row in re.split(r"[\[\]]", body)) + 1
    fractions = len(re.findall(r"\d\.\d", body))
    precise = re.search(r"\.\d{3}|\de-\d", body) is not None
    return lists and (longest > _MAX_RANK or fractions > 4 or precise)


def _summary(body: str, call: str, keywords: str) -> str:
    stated = re.search(r"(?:size|shape)=(\(.*?\))", keywords)
    named = re.search(r"dtype=(?:torch\.)?(\w+)", keywords) or re.search(
        r"\.(\w+)", call
    )
    if named:
        dtype = named[1]
    elif not call or body.count("[") != body.count("]"):
        dtype = "?"
    elif re.search("True|False", body):
        dtype = "bool"
    elif re.search(r"\d\.|\de|nan|inf", body):
        bits = 64 if call == "array(" else 32
        dtype = f"complex{2 * bits}" if "j" in body else f"float{bits}"
    else:
        dtype = "int64"
    return f"<{stated[1] if stated else _shape(body)}@{dtype}>"


def _shape(body: str) -> str:
    rank = re.split(r"[^\s\[]", body, maxsplit=1)[0].count("[")
    sizes = ["?"] * rank
    if "..." not in body and body.count("[") == body.count("]"):
        counts, depth = [0] * (rank + 1), 0
        for token in re.findall(rf"[\[\]]|{_NUMBER}(?:[-+]{_NUMBER})?", body):
            if token != "]":
                counts[min(depth, rank)] += 1
            depth += {"[": 1, "]": -1}.get(token, 0)
        sizes = [str(counts[i + 1] // counts[i]) for i in range(rank)]
    return f"({', '.join(sizes)}{',' * (rank == 1)})"
