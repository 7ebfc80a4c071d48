"""Join the page's ES modules into one script, so that no install needs Node.js.

Only two forms are supported: `import { a, b } from "./c.js";` and `export` before a
declaration. The modules must not import each other in a cycle.
"""

from __future__ import annotations

import re
from graphlib import TopologicalSorter
from importlib.resources import files

_IMPORT = re.compile(r'^import (\{[^}]*\}) from "\./(\w+)\.js";$', re.MULTILINE)
_EXPORT = re.compile(r"^export ((?:async )?(?:function|class|const) (\w+))", re.M)


def asset(name: str) -> str:
    return (files("debugtrt.render") / "page" / name).read_text(encoding="utf-8")


def bundle(entry: str) -> str:
    sources: dict[str, str] = {}
    order: TopologicalSorter[str] = TopologicalSorter()
    wanted = [entry]
    for name in wanted:
        if name not in sources:
            sources[name] = asset(f"{name}.js")
            imported = [module for _, module in _IMPORT.findall(sources[name])]
            order.add(name, *imported)
            wanted += imported
    return "".join(_scoped(name, sources[name]) for name in order.static_order())


def _scoped(name: str, source: str) -> str:
    exported = ", ".join(found for _, found in _EXPORT.findall(source))
    body = _EXPORT.sub(r"\1", _IMPORT.sub(r"const \1 = $\2;", source))
    return f"const ${name} = (() => {{\n{body}return {{ {exported} }};\n}})();\n"
