"""Every file in strategies/, validators/ and feeds/ runs, in the way that it says it does."""

import re
import runpy

import pytest

from helpers import ROOT

FILES = sorted(file for folder in ("strategies", "validators", "feeds") for file in (ROOT / folder).glob("*.*"))


@pytest.mark.parametrize("file", FILES, ids=lambda file: f"{file.parent.name}/{file.name}")
def test_every_file_in_the_example_folders_runs(file, cli, capsys, monkeypatch, tmp_path):
    monkeypatch.chdir(ROOT)
    commands = re.findall(r"walkfold ((?:run|sweep) [^`\n]+)", file.read_text())
    for command in commands:
        words = [*command.split(), "--since", "2014", "--json", "--no-report", "--out", tmp_path / command[:3]]
        words += ["--store", tmp_path / "store"]
        if command.startswith("sweep"):
            assert cli(*words).json["failed"] == 0
        elif "--strategy" in command or "--weights" in command:
            assert cli(*words).json["orders"]["filled"] > 5
        else:
            summary = cli(*words).json
            assert summary["forecast"]["n"] > 100
            assert summary["refits"]["failed"] == 0
    if file.suffix == ".py":
        runpy.run_path(str(file), run_name="__main__")
    assert commands or "Sharpe" in capsys.readouterr().out
