"""Every model meets every schedule, signal and command. Each works, or is refused with a reason."""

from itertools import cycle

import pytest

from helpers import ROOT, pair

MODELS = ["ar", "arima", "poly", "trend", "naive", "mean", "ensemble", "pairs", "sklearn.linear_model:Ridge"]
MODELS.append(f"{ROOT}/strategies/smoothing.py:Smoothing")
SCHEDULES = ["40", "weekly", "monthly", "quarterly", "never", "drift", "auto"]
SIGNALS = ["sign", "proportional", "vol-target"]
COMMANDS = {
    "run": ["run", "--no-report"],
    "cv": ["cv", "--no-report"],
    "compare": ["compare", "--horizon", 3, "--no-report"],
    "audit": ["audit", "--cuts", 1],
    "sweep": ["sweep", "--grid", "commission-bps=0,1", "--no-report"],
    "paper": ["paper", "step", "--state", "account"],
}


@pytest.mark.parametrize("model", MODELS, ids=lambda model: model[-9:])
@pytest.mark.parametrize("command", COMMANDS)
def test_it_works_or_says_why_not(cli, command, model):
    for name, frame in pair(145 if "Smoothing" in model else 85).items():
        frame.to_csv(f"{name}.csv")
    turn = MODELS.index(model) + list(COMMANDS).index(command)
    # A run takes every schedule. Between them, the models take every schedule through each other command.
    schedules = SCHEDULES if command == "run" else [SCHEDULES[turn % len(SCHEDULES)]]
    for schedule, signal in zip(schedules, cycle(SIGNALS[turn % 3 :] + SIGNALS[: turn % 3])):
        words = ["Y.csv", *["X.csv"] * (model == "pairs"), "--model", model, "--window", 60, "--folds", 2, "--json"]
        words += [] if command == "cv" else ["--refit", schedule, *["--signal", signal] * (model != "pairs")]
        outcome = cli(*COMMANDS[command], *words, "--on", ["returns", "price"][turn % 2])
        if model == "pairs" and command in ("cv", "compare"):
            outcome.refused("Pick one with --symbols")
        else:
            assert outcome.json
