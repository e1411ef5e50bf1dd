"""What every group of options has in common: it is frozen, and its errors say how to mend them."""

from collections.abc import Mapping, Sequence
from functools import cache
from typing import Annotated, Any, Self

from pydantic import BaseModel, ConfigDict, Field, TypeAdapter, ValidationError
from pydantic.fields import FieldInfo

from walkfold.config.values import EVERY_SERIES, UNSET
from walkfold.errors import ConfigError, Option, suggestion

_LONGEST_REPR = 200


def flag(name: str) -> str:
    """Return an option's name as it is typed on the command line."""
    return Option(name).flag


def is_default(value: Any) -> bool:
    """Tell whether a value asks for the default, as None and the word ``default`` do."""
    return value is None or (isinstance(value, str) and value == "default")


def option(default: Any, metavar: str, description: str, repeatable: bool = False, **limits: Any) -> Any:
    """Declare an option.

    Parameters
    ----------
    default : object
        The value when none is given. It is not validated.
    metavar : str
        Stands for its value in help. It is empty for a switch.
    description : str
        Its help. `describe_option` adds the default, unless that is None or the option is a switch.
    repeatable : bool
        Whether the flag may be given several times, which makes a list of its values.
    **limits
        As pydantic's ``Field`` takes them.
    """
    return Field(
        default, title=metavar, description=description, json_schema_extra={"repeatable": repeatable}, **limits
    )


def is_repeatable(field: FieldInfo) -> bool:
    """Tell whether an option's flag may be given several times."""
    return field.json_schema_extra == {"repeatable": True}


def _refuse_table(name: str, value: Any, field: FieldInfo) -> None:
    """Refuse a pandas object for an option that takes none, and name those that do."""
    items = value if isinstance(value, list | tuple) else [value]
    table = next((item for item in items if hasattr(item, "iloc")), None)
    if table is None or field.title in ("DATA", "TABLE", "RATE"):
        return
    raise ConfigError(
        f"{Option(name)} cannot be a {type(table).__name__}.\nPrices go in {Option('data')}, target weights in "
        f"{Option('weights')}, expected returns in {Option('forecasts')}, and what a model or a function should see in "
        f"{Option('inputs')}. For a value by symbol, give a dict."
    )


def describe_option(field: FieldInfo, in_python: bool = False) -> str:
    """Return an option's help."""
    text = field.description or ""
    if is_repeatable(field):
        text += " It may be a list." if in_python else " Repeatable."
    if field.default is not None and field.title:
        number_format = "g" if isinstance(field.default, float) else ""
        text += f" Default: {field.default:{number_format}}."
    return text


class Options(BaseModel):
    """A validated, immutable group of options."""

    model_config = ConfigDict(
        frozen=True, extra="forbid", arbitrary_types_allowed=True, allow_inf_nan=False, defer_build=True
    )

    @classmethod
    def declared(cls) -> dict[str, FieldInfo]:
        """Return each option's declaration, by the name that users write."""
        return {field.alias or name: field for name, field in cls.model_fields.items()}

    @classmethod
    def parse(cls, values: Mapping[str, Any]) -> Self:
        """Validate options given by name.

        Parameters
        ----------
        values : mapping
            By the names that users write, with underscores. None or ``default`` stands for the default.

        Raises
        ------
        ConfigError
            For an unknown name, with a suggestion, or for a bad value.
        """
        declared = cls.declared()
        for name in values:
            if name not in declared:
                raise ConfigError(f"There is no option {name!r}.{suggestion(name, declared)}")
        cls.refuse_tables(values)
        try:
            return cls(**{name: value for name, value in values.items() if not is_default(value)})
        except ValidationError as error:
            raise ConfigError(_explain(error)) from None

    @classmethod
    def refuse_tables(cls, values: Mapping[str, Any]) -> None:
        """Refuse a pandas object for any of its options that takes none."""
        for name, field in cls.declared().items():
            if name in values:
                _refuse_table(name, values[name], field)

    @classmethod
    def check_all(cls, name: str, values: Sequence[Any]) -> list[Any]:
        """Validate alternative values of one option. One that asks for the default becomes None.

        Rules that span several options are not checked.
        """
        if name not in cls.declared():
            raise ConfigError(f"There is no option {name!r}.{suggestion(name, cls.declared())}")
        for value in values:
            _refuse_table(name, value, cls.declared()[name])
        adapter = _adapter(cls, name)
        try:
            return [None if is_default(value) else adapter.validate_python(value) for value in values]
        except ValidationError as error:
            raise ConfigError(_explain(error, name)) from None

    def for_symbol(self, name: str, symbol: str) -> Any:
        """Return an option's value for one symbol: its own, else the one for every symbol, else the default."""
        by_symbol = getattr(self, name)
        if not isinstance(by_symbol, dict):
            return by_symbol
        fallback = by_symbol.get(EVERY_SERIES, type(self).model_fields[name].default)
        value = by_symbol.get(symbol, fallback)
        return None if value == UNSET else value

    def pick(self, group: type["Options"]) -> dict[str, Any]:
        """Return the values of the options that belong to one group."""
        return {name: getattr(self, name) for name in group.model_fields}


@cache
def _adapter(group: type[Options], name: str) -> TypeAdapter[Any]:
    """Return a validator for one option of a group, with its type and its limits."""
    field = group.declared()[name]
    annotated: Any = Annotated[field.annotation, None, *field.metadata]
    return TypeAdapter(annotated, config=ConfigDict(allow_inf_nan=False))


def _explain(error: ValidationError, name: str | None = None) -> str:
    """Reword pydantic's first complaint as a sentence that names the option, its value and the cause."""
    problem = error.errors()[0]
    raised = problem.get("ctx", {}).get("error")
    cause = raised.message if isinstance(raised, ConfigError) else problem["msg"]
    cause = cause.removeprefix("Value error, ").replace("Input should", "it must")
    if not cause.endswith((".", "?")):
        cause += "."
    if not name and not problem["loc"]:
        # A rule that spans several options has no location, and names them itself.
        return cause
    name = name or str(problem["loc"][0])
    return f"{Option(name)} cannot be {_short_repr(problem['input'])}: {cause}"


def _short_repr(value: Any) -> str:
    if isinstance(value, list) and len(value) == 1:
        # A repeatable flag that was given once arrives as a list.
        [value] = value
    text = repr(value)
    if len(text) < _LONGEST_REPR:
        return text
    return text[: _LONGEST_REPR - len("...")] + "..."
