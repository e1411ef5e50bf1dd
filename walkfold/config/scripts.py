"""Tell a backtrader script from a module before it is imported, since importing it would run its own backtest."""

import ast
from collections.abc import Iterable, Iterator

_DEFINITIONS = (ast.FunctionDef, ast.AsyncFunctionDef, ast.ClassDef, ast.Lambda)


def line_that_runs_a_cerebro(tree: ast.Module) -> int | None:
    """Return the line of a call, outside any ``__main__`` guard, that runs a Cerebro or leads to one that does."""
    cerebros = {
        ast.unparse(target)
        for node in ast.walk(tree)
        if isinstance(node, ast.Assign) and isinstance(node.value, ast.Call)
        if ast.unparse(node.value.func).endswith("Cerebro")
        for target in node.targets
    }
    runs = {f"{cerebro}.run" for cerebro in cerebros}
    functions = {node.name: node for node in tree.body if isinstance(node, ast.FunctionDef)}

    def leads_to_run(call: ast.Call) -> bool:
        name = ast.unparse(call.func)
        # Taking a function out as it is followed ends any recursion.
        function = functions.pop(name, None)
        return name in runs or (function is not None and any(map(leads_to_run, _calls(function.body))))

    if not runs:
        return None
    return next((call.lineno for call in _calls(tree.body) if leads_to_run(call)), None)


def _calls(nodes: Iterable[ast.AST]) -> Iterator[ast.Call]:
    """Yield the calls that some statements make when they run in an imported file."""
    for node in nodes:
        is_guarded = isinstance(node, ast.If) and "__name__" in ast.unparse(node.test)
        if is_guarded or isinstance(node, _DEFINITIONS):
            continue
        if isinstance(node, ast.Call):
            yield node
        yield from _calls(ast.iter_child_nodes(node))
