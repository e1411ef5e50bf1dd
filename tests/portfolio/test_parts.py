"""Which options apply follows from what the parts in use declare."""

import numba
import pytest

import walkfold
from walkfold.config import Config
from walkfold.config.parts import ALLOCATIONS, MODELS, SIGNALS, SLOTS, Part, not_applying
from walkfold.portfolio import signals
from walkfold.portfolio.weights import ALLOCATORS
from walkfold.utils.compiled import allow_in_kernels, choice, choose_by_position

from helpers import cerebro_with, prices, ragged


def test_every_declared_signal_and_allocation_has_code_of_that_name():
    assert list(signals.BUILT_IN) == list(SIGNALS.built_in)
    assert [*ALLOCATIONS.built_in, "spread", "given"] == list(ALLOCATORS)


def test_every_option_that_a_part_names_exists():
    parts = [part for slot in SLOTS.values() for part in (*slot.built_in.values(), slot.own)]
    assert {option for part in parts for option in (*part.takes, *part.replaces)} <= Config.declared().keys()


def test_compiled_code_calls_each_part_by_its_own_position():
    def apply(part, value):
        return part(value)

    parts = [lambda value: value + 1, lambda value: value * 10, lambda value: -value]
    choose_by_position(apply, parts)
    allow_in_kernels(*parts)
    compiled = numba.njit(lambda position, value: apply(position, value))
    assert [compiled(choice(position), 2.0) for position in range(3)] == [3, 20, -2]


def test_one_declaration_gives_a_new_part_its_defaults_and_refusals(monkeypatch):
    monkeypatch.setitem(MODELS.built_in, "trend", Part({"lags": "7"}, replaces=("rebalance",)))
    assert Config.parse({"model": "trend"}).lags == (7,)
    for option, value in {"degree": 2, "rebalance": 5}.items():
        assert not_applying({"model": "trend", option: value}) == {option}
        with pytest.raises(walkfold.ConfigError, match=f'`{option}` does not apply to model="trend"'):
            Config.parse({"model": "trend", option: value})


@pytest.mark.parametrize(
    ("options", "refused"),
    [
        ({"volatility": "garch"}, {"volatility"}),
        ({"volatility": "garch", "allocation": "inverse-vol"}, set()),
        ({"volatility": "garch", "signal": "own.py:signal"}, set()),
        ({"allocation": "rank", "signal": "vol-target", "target_vol": 0.2}, {"signal", "target_vol"}),
        ({"allocation": "rank", "signal": "sign", "patience": "never"}, set()),
        ({"model": "pairs", "allocation": "rank", "top": 2, "long_only": False}, {"allocation", "top"}),
        ({"cv": "purged", "embargo": 3, "held_out": 2}, {"held_out"}),
        ({"cooldown": 3}, {"cooldown"}),
        ({"cooldown": 3, "max_hold": 5}, set()),
        ({"signal": "own.py:signal", "target_vol_of": "portfolio"}, {"target_vol_of"}),
    ],
)
def test_an_option_applies_while_some_part_in_use_takes_it_and_none_replaces_it(options, refused):
    assert not_applying(options) == refused


def test_a_sweep_may_set_rank_beside_signals_that_it_replaces():
    data, options = ragged(1, 330), {"window": 100, "lags": 1}
    grid = {"allocation": ["equal", "rank"], "signal": ["sign", "proportional"]}
    cells = walkfold.sweep(data, grid=grid, jobs=1, **options).cells
    ranked = walkfold.backtest(data, allocation="rank", **options).summary.performance.total_return
    assert cells.query("allocation == 'rank'")["total_return"].tolist() == pytest.approx([ranked] * 2)


def test_a_cooldown_without_an_exit_is_refused_and_told_what_it_needs():
    with pytest.raises(walkfold.ConfigError, match="`cooldown` has no effect without `stop_loss`, .* or `max_hold`"):
        walkfold.backtest(prices(), cooldown=3)


@pytest.mark.parametrize("ages", [["default", 2], [2, "default"]])
def test_a_sweep_keeps_the_cooldown_for_those_cells_that_have_an_exit(ages):
    data = prices(300)
    options = {"window": 100, "lags": 1}
    cells = walkfold.sweep(data, grid={"max_hold": ages}, cooldown=4, jobs=1, **options).cells
    without_exit = walkfold.backtest(data, **options).summary.performance.final_equity
    with_exit = walkfold.backtest(data, max_hold=2, cooldown=4, **options).summary.performance.final_equity
    expected = [without_exit if age == "default" else with_exit for age in ages]
    assert cells["final_equity"].tolist() == pytest.approx(expected, abs=0.005)


def test_a_sweep_refuses_an_axis_that_no_cell_uses_even_where_one_value_is_neutral():
    with pytest.raises(walkfold.ConfigError, match="`top` applies to no cell"):
        walkfold.sweep(prices(), grid={"top": [1, 2]})
    with pytest.raises(walkfold.ConfigError, match="`patience` applies to no cell"):
        walkfold.sweep(ragged(1, 330), grid={"patience": ["never", 5]}, allocation="rank")


def test_the_search_that_an_arima_run_records_does_not_trouble_an_ensemble():
    assert Config.parse({"model": "ensemble", "search": "grid"}).search is None
    assert Config.parse({"model": "ensemble", "search": "stepwise"}).search == "stepwise"
    assert Config.parse({"model": "arima"}).search == "grid"


def test_a_switch_that_is_off_is_accepted_as_text_where_it_does_not_apply():
    assert Config.parse({"model": "pairs", "long_only": "false"}).long_only is False


def test_a_subclass_that_declares_a_signal_beside_rank_is_refused():
    class Both(walkfold.WalkForwardStrategy):
        params = (("signal", "vol-target"), ("allocation", "rank"))

    with pytest.raises(walkfold.ConfigError, match="`signal` does not apply"):
        cerebro_with(prices(), Both).run()
