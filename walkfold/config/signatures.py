"""Show the options that a function takes as ``**options`` in its signature and its docstring."""

import inspect
import textwrap
from collections.abc import Callable
from typing import Any, TypeVar

from pydantic.fields import FieldInfo

from walkfold.config.base import Options, describe_option

_Documented = TypeVar("_Documented", bound=Callable[..., Any])


def takes(*groups: type[Options]) -> Callable[[_Documented], _Documented]:
    """Declare the options that a function or a backtrader class takes.

    The command line reads them from its ``option_groups``, and ``make docs`` writes them to keywords.pyi for editors.
    """

    def declare(function: Any) -> Any:
        function.option_groups = groups
        fields = keyword_options(function)
        lines = [inspect.cleandoc(function.__doc__ or ""), "", "Other Parameters", "----------------"]
        for name, field in fields.items():
            text = textwrap.fill(describe_option(field, in_python=True), 116, break_on_hyphens=False)
            lines += [f"{name} : {field.title or 'bool'}", textwrap.indent(text, "    ")]
        function.__doc__ = "\n".join(lines)
        if not isinstance(function, type):
            function.__annotations__["options"] = Any
            signature = inspect.signature(function)
            *named, rest = signature.parameters.values()
            added = [
                rest.replace(name=name, kind=rest.KEYWORD_ONLY, default=field.default, annotation=rest.empty)
                for name, field in fields.items()
            ]
            function.__signature__ = signature.replace(parameters=[*named, *added])
        return function

    return declare


def keyword_options(function: Any) -> dict[str, FieldInfo]:
    """Return the options that are taken by keyword alone. `json` concerns only the command line."""
    named = function.__annotations__ if inspect.isfunction(function) else ()
    fields = (pair for group in function.option_groups for pair in group.declared().items())
    return {name: field for name, field in fields if name not in (*named, "json")}
