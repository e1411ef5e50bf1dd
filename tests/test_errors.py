import ast
import re
from pathlib import Path

import pytest

import walkfold
from walkfold.config import commands, options
from walkfold.config.base import Options
from walkfold.errors import PROSE, SWITCHES

from helpers import cerebro_with, prices


@pytest.mark.parametrize(
    ("written", "read"),
    [
        ("Give a smaller --window or fewer --lags.", "Give a smaller `window` or fewer `lags`."),
        ("--cross-lags does not apply to --model trend.", '`cross_lags` does not apply to model="trend".'),
        ("Pass --adjusted or --splits 2020-08-31=4:1.", 'Pass adjusted=True or splits="2020-08-31=4:1".'),
        ("Run it with --jobs 1.", "Run it with jobs=1."),
        ("Use fewer bars (--since, --resample).", "Use fewer bars (`since`, `resample`)."),
        ("--out or/more is a file.", 'out="or/more" is a file.'),
        ("a--b.csv: run walkfold paper resume --state DIR.", "a--b.csv: run walkfold paper resume --state DIR."),
    ],
)
def test_python_reads_keywords_where_the_shell_reads_flags(written, read):
    error = walkfold.ConfigError(written)
    assert (str(error), error.with_flags) == (read, written)


def test_one_mistake_is_named_in_the_words_of_each_place(cli):
    prices(100).to_csv("prices.csv")
    cli("run", "prices.csv", "--max-exposure", 0).refused("--max-exposure cannot be")
    with pytest.raises(walkfold.ConfigError, match="^`max_exposure` cannot be"):
        walkfold.backtest("prices.csv", max_exposure=0)
    with pytest.raises(walkfold.DataError, match="a smaller `window` or fewer `lags`"):
        cerebro_with(prices(100), walkfold.ARStrategy, window=500).run()


def declared():
    groups = [group for module in (options, commands) for group in vars(module).values() if isinstance(group, type)]
    return {name: field for group in groups if issubclass(group, Options) for name, field in group.declared().items()}


def test_every_switch_is_known():
    assert {name for name, field in declared().items() if not field.title} == {*SWITCHES, "json"}


def test_a_word_after_a_flag_is_prose_or_one_of_its_values():
    fields = declared()
    for path in Path(walkfold.__file__).parent.rglob("*.py"):
        texts = [node.value for node in ast.walk(ast.parse(path.read_bytes())) if isinstance(node, ast.Constant)]
        for flag, word in re.findall(r"--([a-z-]+) ([a-z]+)[ .,]", "\n".join(map(str, texts))):
            field = fields.get(flag.replace("-", "_"))
            if field and field.title and word not in PROSE.split("|"):
                assert word in field.description, (path.name, flag, word)
