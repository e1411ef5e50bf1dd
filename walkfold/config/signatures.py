"""Show the options that a function takes as ``**options`` in its signature and its docstring."""

import inspect
import textwrap
from collections.abc import Callable
from typing import Any, TypeVar

from pydantic.fields import FieldInfo

from walkfold.config.base import Options, describe_option

_Documented = TypeVar("_Documented", bound=Callable[..., Any])
_TEXT_WIDTH = 116


def takes(*groups: type[Options]) -> Callable[[_Documented], _Documented]:
    """Declare the options that a function or a backtrader class takes.

    The command line reads them from its ``option_groups``, and ``make docs`` writes them to keywords.pyi for editors.
    """

    def declare(function: Any) -> Any:
        function.option_groups = groups
        fields = keyword_options(function)
        _add_to_docstring(function, fields)
        if not isinstance(function, type):
            _add_to_signature(function, fields)
        return function

    return declare


def _add_to_docstring(function: Any, fields: dict[str, FieldInfo]) -> None:
    lines = [inspect.cleandoc(function.__doc__ or ""), "", "Other Parameters", "----------------"]
    for name, field in fields.items():
        text = textwrap.fill(describe_option(field, in_python=True), _TEXT_WIDTH, break_on_hyphens=False)
        lines.append(f"{name} : {field.title or 'bool'}")
        lines.append(textwrap.indent(text, "    "))
    function.__doc__ = "\n".join(lines)


def _add_to_signature(function: Any, fields: dict[str, FieldInfo]) -> None:
    """Show a keyword-only parameter for each option, in place of ``**options``."""
    function.__annotations__["options"] = Any
    signature = inspect.signature(function)
    *named, options = signature.parameters.values()
    keywords = [
        options.replace(name=name, kind=options.KEYWORD_ONLY, default=field.default, annotation=options.empty)
        for name, field in fields.items()
    ]
    function.__signature__ = signature.replace(parameters=[*named, *keywords])


def keyword_options(function: Any) -> dict[str, FieldInfo]:
    """Return the options that are taken by keyword alone. `json` concerns only the command line."""
    named = function.__annotations__ if inspect.isfunction(function) else ()
    fields = (pair for group in function.option_groups for pair in group.declared().items())
    return {name: field for name, field in fields if name not in (*named, "json")}
