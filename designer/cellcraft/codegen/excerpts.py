"""Cellcraft's own source for the steps of an Encoding, cut down to what one module needs.

Exported code prepares its inputs with the very lines that Cellcraft runs, so the two cannot drift
apart. Left out are the methods that nothing calls, and the checks of arguments that have passed.
"""

import ast
import inspect
import re
import sys
from collections.abc import Iterable, Iterator, Mapping
from functools import cache
from typing import NamedTuple

PACKAGE = "cellcraft_kernel."
RESPELLED = {
    "Array": "np.ndarray",
    "FileError": "OSError",
    "InvalidTypeError": "TypeError",
    "InvalidValueError": "ValueError",
    "ShapeError": "ValueError",
    "UnsupportedError": "RuntimeError",
}
LEFT_OUT = frozenset(
    ("ClassVar", "TRANSFORMS", "TYPE_CHECKING", "TensorDesc", "dataclass_transform")
)
"""A statement or a decorator with one of these serves only Cellcraft's files, limits or types."""
CALLED_BY_PYTHON = frozenset(("__call__", "__init_subclass__"))


class Excerpt(NamedTuple):
    code: str
    imports: set[str]
    """Each is a line that imports one name."""
    names: set[str]
    """All that it defines or imports."""


class _Module(NamedTuple):
    definitions: Mapping[str, ast.stmt]
    imports: Mapping[str, str]
    """For each name from another package, the line that imports it."""
    siblings: Mapping[str, str]
    """For each name from the kernel, the module that it is imported from."""


@cache
def _module(name: str) -> _Module:
    definitions: dict[str, ast.stmt] = {}
    imports: dict[str, str] = {}
    siblings: dict[str, str] = {}
    for statement in ast.parse(_source(name)).body:
        match statement:
            case ast.ClassDef(name=own) | ast.FunctionDef(name=own):
                definitions[own] = statement
            case ast.Assign(targets=[target]) | ast.AnnAssign(target=target):
                definitions |= dict.fromkeys(_names(target), statement)
            case ast.ImportFrom(module=str(origin), names=names) if origin.startswith(PACKAGE):
                siblings |= {each.name: origin for each in names}
            case ast.ImportFrom(module=origin, names=names):
                imports |= {each.name: f"from {origin} import {each.name}" for each in names}
            case ast.Import(names=[each]):
                imports[each.asname or each.name] = ast.unparse(statement)
    return _Module(definitions, imports, siblings)


@cache
def _source(module: str) -> str:
    return inspect.getsource(sys.modules[module])


def _names(node: ast.AST) -> set[str]:
    return {each.id for each in ast.walk(node) if isinstance(each, ast.Name)}


def attributes_in(code: str) -> set[str]:
    return {each.attr for each in ast.walk(ast.parse(code)) if isinstance(each, ast.Attribute)}


def _lines(node: ast.stmt | ast.expr) -> range:
    first = min(each.lineno for each in (node, *getattr(node, "decorator_list", ())))
    return range(first, (node.end_lineno or first) + 1)


def _needless(node: ast.AST, methods: set[str]) -> Iterator[ast.stmt | ast.expr]:
    yield from (each for each in getattr(node, "decorator_list", ()) if _names(each) & LEFT_OUT)
    is_gone = False
    for part in getattr(node, "body", ()):
        if isinstance(part, ast.FunctionDef):
            is_gone = part.name not in methods
        elif not (isinstance(part, ast.Expr) and isinstance(part.value, ast.Constant)):
            # A field's description, which is such a constant, goes if the field went.
            is_gone = bool(_names(part.test if isinstance(part, ast.If) else part) & LEFT_OUT)
        yield from [part] if is_gone else _needless(part, methods)


def _text(module: str, definition: ast.stmt, methods: set[str]) -> str:
    gone = {number for part in _needless(definition, methods) for number in _lines(part)}
    lines = _source(module).split("\n")
    text = "\n".join(lines[number - 1] for number in _lines(definition) if number not in gone)
    text = re.sub(rf"\b({'|'.join(RESPELLED)})\b", lambda word: RESPELLED[word[0]], text)
    return re.sub(r"\n{3,}", "\n\n", text).strip()


def excerpt(classes: Iterable[type], methods: Iterable[str]) -> Excerpt:
    """These classes and all that they use, for a caller of these methods."""
    wanted, roots = {*methods, *CALLED_BY_PYTHON}, [(c.__module__, c.__name__) for c in classes]
    while True:  # A method that is kept may call further ones.
        texts: dict[ast.stmt, str] = {}
        imports: dict[str, str] = {}
        names: set[str] = set()
        for root in roots:
            _gather(*root, wanted, texts, imports, names)
        code = "".join(_spaced(texts)).strip()
        if (called := attributes_in(code)) <= wanted:
            return Excerpt(code, set(imports.values()), names | imports.keys())
        wanted |= called


def _gather(
    module: str,
    name: str,
    methods: set[str],
    texts: dict[ast.stmt, str],
    imports: dict[str, str],
    names: set[str],
) -> None:
    """Add a name's definition to `texts`, after those of the names that it uses."""
    found = _module(module)
    if name in found.siblings:
        _gather(found.siblings[name], name, methods, texts, imports, names)
    elif name in found.imports:
        imports[name] = found.imports[name]
    elif name in found.definitions and name not in names:
        definition = found.definitions[name]
        names.add(name)
        text = _text(module, definition, methods)
        for used in sorted(_names(ast.parse(text))):
            _gather(module, used, methods, texts, imports, names)
        texts[definition] = text


def _spaced(texts: Mapping[ast.stmt, str]) -> Iterator[str]:
    follows_constant = False
    for definition, text in texts.items():
        is_constant = isinstance(definition, ast.Assign | ast.AnnAssign)
        yield ("\n" if is_constant and follows_constant else "\n\n\n") + text
        follows_constant = is_constant
