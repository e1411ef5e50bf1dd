"""Make docs/api.md from the numpydoc docstrings.

Signatures and docstrings are read from the source. At run time they hold every option, and their types print
differently with each version of Python and NumPy.
"""

import ast
import inspect
import re
from functools import cache
from pathlib import Path
from pkgutil import resolve_name

import walkfold

INTRODUCTION = """# Python API

`make docs` writes this page from the docstrings. `**options` stands for the [options](options.md) of the function's
command, which `help()` lists too. Nothing is printed, and messages go to the `walkfold` logger. Every name is an
attribute of `walkfold`, except for the classes from `Summary` to `AccountStatus`, which are only returned. Those from
`Sweep` to `Audit` have `verdict`, `plot`, `figures` and `save`, as a `Result` has.
"""

GROUPS = {
    "Functions": "backtest sweep evaluate compare cross_validate diagnose forecast_ahead audit inspect load_bars "
    "forget_trials",
    "What they return": "Result Summary Sweep Evaluation Comparison ErrorCurve Diagnosis Relation Audit AccountStatus",
    "Data and paper trading": "Bars PaperAccount Clock",
    "In your own Cerebro": "WalkForwardStrategy ARStrategy ARIMAStrategy PolynomialStrategy PairsStrategy "
    "ForecastIndicator PnLAnalyzer Broker BarsFeed",
    "For your own code": "Predictor Candidate Model Sample check_predictor Schedule Status Outlook Rules View",
    "Errors": "WalkfoldError ConfigError DataError ModelError FitError",
}
RETURNED_ONLY = {
    "Summary": "walkfold.metrics.summary",
    "Sweep": "walkfold.sweep.outcome",
    "Evaluation": "walkfold.evaluation.outcome",
    "Comparison": "walkfold.research.compare",
    "ErrorCurve": "walkfold.research.curve",
    "Diagnosis": "walkfold.research.diagnose",
    "Relation": "walkfold.research.relation",
    "Audit": "walkfold.research.audit",
    "AccountStatus": "walkfold.paper.status",
}
# What is listed here is promised to users. The other methods without an underscore serve walkfold's own packages.
MEMBERS = {
    "Result": "returns benchmark_returns rank_ic verdict plot figures save load",
    "Sweep": "conclusion",
    "Evaluation": "summary conclusion returns benchmark_returns equity series",
    "Comparison": "conclusion",
    "Audit": "passed",
    "AccountStatus": "needs_attention",
    "Bars": "to_frame",
    "PaperAccount": "step run status result diff close deposit resume overview",
    "Clock": "now sleep",
    "WalkForwardStrategy": "adjust_weights",
    "PnLAnalyzer": "result get_analysis",
    "Predictor": "candidates fit",
    "Model": "forecast std predict coefficients log_likelihood start update",
    "Sample": "X y weight time label_end lagged",
    "Schedule": "due rows to_state restore",
    "Status": "bars_since_refit bars_since_start today last_refit values errors",
    "WalkfoldError": "with_flags",
}
MADE_FROM_FIELDS = ("Candidate",)
"""The dataclasses that users make. They only read the others."""
SECTION = re.compile(r"(?m)^([A-Z][\w ]+)\n-{3,}\n")
LISTS = ("Parameters", "Attributes", "Returns", "Raises")


def api_page():
    parts = [INTRODUCTION]
    index = (f"- **{title}:** {', '.join(map(link, names.split()))}" for title, names in GROUPS.items())
    parts.append("\n".join(index) + "\n")
    for title, names in GROUPS.items():
        parts.append(f"## {title}\n")
        for name in names.split():
            parts += entry(name)
    return "\n".join(parts)


def link(name):
    # Anchors ignore case, and the second of two that are alike gets a number.
    is_second = name != name.lower() and name.lower() in walkfold.__all__
    return f"[`{name}`](#{name.lower()}{'-1' if is_second else ''})"


def entry(name):
    """Yield the paragraphs about a function, or about a class and its members."""
    public = resolve_name(f"{RETURNED_ONLY[name]}:{name}") if name in RETURNED_ONLY else getattr(walkfold, name)
    node = definition(public)
    yield f"### {name}\n"
    if usage := signature(node, public):
        yield f"```text\n{usage}\n```\n"
    yield from paragraphs(ast.get_docstring(node))
    for member in MEMBERS.get(name, "").split():
        method = member_of(public, member)
        if is_property(method):
            yield f"**`{name}.{member}: {returned(method)}`** {prose(ast.get_docstring(method) or '')}".strip() + "\n"
        else:
            yield f"**`{name}.{call(method)}`**\n"
            yield from paragraphs(ast.get_docstring(method))


@cache
def parsed(path):
    return ast.parse(Path(path).read_text(encoding="utf-8"))


def definition(public):
    module = inspect.getmodule(public)
    return named(parsed(module.__file__), public.__name__)


def named(parent, name):
    return next((node for node in parent.body if getattr(node, "name", None) == name), None)


def member_of(cls, name):
    owner = next(base for base in cls.__mro__ if name in vars(base))
    return named(definition(owner), name)


def is_property(method):
    return any(ast.unparse(decorator).endswith("property") for decorator in method.decorator_list)


def signature(node, public):
    """Show how a function is called or a class is made, or return None for a class that users only read or extend."""
    if isinstance(node, ast.FunctionDef):
        return call(node)
    constructor = named(node, "__init__")
    if hasattr(public, "params"):
        # backtrader takes a class's params as keywords, whatever its __init__ says.
        return f"class {node.name}(**params)"
    if constructor:
        return f"class {node.name}({parameters(constructor)})"
    if node.name in MADE_FROM_FIELDS:
        fields = (field.target.id for field in node.body if isinstance(field, ast.AnnAssign))
        return f"class {node.name}({', '.join(fields)})"
    return None


def call(function):
    return f"{function.name}({parameters(function)}) -> {returned(function)}"


def returned(function):
    return ast.unparse(function.returns).replace("'", "")


def parameters(function):
    """List the parameters with their defaults. The docstring gives their types in words."""
    arguments = ast.parse(f"def f({ast.unparse(function.args)}): ...").body[0].args
    arguments.args = [argument for argument in arguments.args if argument.arg not in ("self", "cls")]
    for node in ast.walk(arguments):
        if isinstance(node, ast.arg):
            node.annotation = None
    return ast.unparse(arguments)


def paragraphs(docstring):
    summary, *rest = SECTION.split(docstring)
    yield prose(summary) + "\n"
    for title, body in zip(rest[::2], rest[1::2], strict=True):
        if title in LISTS:
            if bullets := "".join(items(body)):
                yield f"*{title}*\n\n{bullets}"
        elif title == "Examples":
            yield f"```pycon\n{body.strip()}\n```\n"
        else:
            yield f"*{title}*\n\n{prose(body)}\n"


def items(body):
    """Yield a bullet for each `name : type` line, with the description that is indented below it."""
    for heading, description in re.findall(r"(?m)^(\S.*)\n?((?: +.*\n?)*)", body):
        if heading.startswith("**"):
            # These only say that unknown keywords are refused.
            continue
        name, _, kind = heading.partition(" : ")
        label = f"`{name}` ({kind})" if kind else f"`{name}`"
        yield f"- {label}: {prose(' '.join(description.split()))}\n"


def prose(text):
    return text.strip().replace("``", "`")
