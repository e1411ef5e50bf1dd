import ast
import pickle
import re
from pathlib import Path

import pytest

import walkfold
from walkfold.config import commands, options
from walkfold.config.base import Options
from walkfold.errors import Option

from helpers import cerebro_with, prices


@pytest.mark.parametrize(
    ("option", "flag", "keyword"),
    [
        (Option("cross_lags"), "--cross-lags", "`cross_lags`"),
        (Option("model", "trend"), "--model trend", 'model="trend"'),
        (Option("adjusted", True), "--adjusted", "adjusted=True"),
        (Option("splits", "2020-08-31=4:1"), "--splits 2020-08-31=4:1", 'splits="2020-08-31=4:1"'),
        (Option("jobs", 1), "--jobs 1", "jobs=1"),
        (Option("out", Path("my results")), "--out my results", 'out="my results"'),
    ],
)
def test_python_reads_keywords_where_the_shell_reads_flags(option, flag, keyword):
    raised = walkfold.ConfigError(f"Try {option} next.")
    for error in (raised, pickle.loads(pickle.dumps(raised)), walkfold.DataError(raised.message)):
        assert str(error) == f"Try {keyword} next."
        assert error.with_flags == f"Try {flag} next."


def test_a_file_name_that_looks_like_a_flag_is_left_as_it_is():
    with pytest.raises(walkfold.DataError, match="old --window copy.csv"):
        walkfold.load_bars(Path("old --window copy.csv"))


def test_a_refused_switch_is_named_without_a_value():
    with pytest.raises(walkfold.ConfigError, match='^`long_only` does not apply to model="pairs"'):
        walkfold.backtest(prices(100), model="pairs", long_only=True)


def test_one_mistake_is_named_in_the_words_of_each_place(cli):
    prices(100).to_csv("prices.csv")
    cli("run", "prices.csv", "--max-exposure", 0).refused("--max-exposure cannot be")
    with pytest.raises(walkfold.ConfigError, match="^`max_exposure` cannot be"):
        walkfold.backtest("prices.csv", max_exposure=0)
    with pytest.raises(walkfold.DataError, match="a smaller `window` or fewer `lags`"):
        cerebro_with(prices(100), walkfold.ARStrategy, window=500).run()


def source_nodes():
    for path in Path(walkfold.__file__).parent.rglob("*.py"):
        if path.parent.name != "cli":
            yield from ast.walk(ast.parse(path.read_bytes()))


def test_every_option_that_a_message_names_exists():
    groups = [group for module in (options, commands) for group in vars(module).values() if isinstance(group, type)]
    declared = {name for group in groups if issubclass(group, Options) for name in group.declared()}
    calls = [node for node in source_nodes() if isinstance(node, ast.Call) and ast.unparse(node.func) == "Option"]
    named = {call.args[0].value for call in calls if isinstance(call.args[0], ast.Constant)}
    assert named - declared == {"config"}


def test_no_error_spells_out_a_flag_except_in_a_command_to_type():
    raised = [node for statement in source_nodes() if isinstance(statement, ast.Raise) for node in ast.walk(statement)]
    texts = [node.value for node in raised if isinstance(node, ast.Constant) and isinstance(node.value, str)]
    assert [text for text in texts if re.search(r"--[a-z]", text) and "walkfold " not in text] == []
