"""Rules about the source as a whole. `lint-imports` holds the order of the packages."""

import ast
import inspect
import re
from pathlib import Path

import backtrader as bt
import pytest

import walkfold
from walkfold.config import Config

SOURCE = Path(walkfold.__file__).parent


def described(docstring):
    """Return the names that a numpydoc docstring lists with a description under them."""
    entries = re.findall(r"^([*\w][*\w, ]*?)(?: : .*)?\n    \S", docstring or "", re.MULTILINE)
    return {name.strip(" *") for entry in entries for name in entry.split(",")}


def parameters(node):
    if isinstance(node, ast.FunctionDef):
        names = [argument.arg for argument in ast.walk(node.args) if isinstance(argument, ast.arg)]
    else:
        names = [field.target.id for field in node.body if isinstance(field, ast.AnnAssign)]
        names += [name for init in node.body if getattr(init, "name", "") == "__init__" for name in parameters(init)]
    return [name for name in names if name not in ("self", "cls") and not name.startswith("_")]


def public_definitions(owner, tree):
    for node in tree.body:
        if isinstance(node, ast.FunctionDef | ast.ClassDef) and not node.name.startswith("_"):
            yield owner, node
            if isinstance(node, ast.ClassDef):
                yield from public_definitions(getattr(owner, node.name), node)


def undocumented(public):
    module = inspect.getmodule(public)
    tree = ast.parse(inspect.getsource(module))
    tree.body = [node for node in tree.body if getattr(node, "name", None) == public.__name__]
    assert tree.body
    for owner, node in public_definitions(module, tree):
        defined = getattr(owner, node.name)
        # A method or a field may rely on the one that it overrides.
        if isinstance(defined, type):
            sources = defined.__mro__
        else:
            sources = [getattr(base, node.name, None) for base in getattr(owner, "__mro__", [owner])]
        names = set().union(*(described(inspect.cleandoc(source.__doc__ or "")) for source in sources))
        if hasattr(defined, "option_groups"):
            names.add("options")
        if missing := [name for name in parameters(node) if name not in names]:
            yield f"line {node.lineno}: {node.name}({', '.join(missing)})"


@pytest.mark.parametrize("name", walkfold.__all__)
def test_every_name_of_the_api_documents_its_parameters(name):
    assert list(undocumented(getattr(walkfold, name))) == []


@pytest.mark.parametrize("documented", [walkfold.backtest, walkfold.sweep, walkfold.ARStrategy])
def test_help_shows_the_options(documented):
    assert {"lags", "refit", "signal", "max_exposure"} <= described(documented.__doc__)


def test_the_signature_of_backtest_has_every_option_with_its_default():
    signature = inspect.signature(walkfold.backtest).parameters
    assert set(Config.model_fields) - set(signature) == {"json_"}
    assert signature["cash"].default == 100_000


def test_the_private_names_of_backtrader_are_used_in_one_module():
    theirs = "".join(path.read_text(encoding="utf-8") for path in Path(bt.__file__).parent.glob("*.py"))
    private = set(re.findall(r"(?:self\.|def )(_[a-z]\w+)", theirs))
    users = set()
    for path in (SOURCE / "strategies").glob("*.py"):
        nodes = ast.walk(ast.parse(path.read_text(encoding="utf-8")))
        names = {getattr(node, "attr", None) or getattr(node, "name", None) for node in nodes}
        users |= {(path.name, name) for name in names & private}
    assert {module for module, _ in users} == {"internals.py"}, sorted(users)
