"""The walkfold command line, with `run` as the default command."""

from walkfold.cli.main import main

if __name__ == "__main__":
    raise SystemExit(main(default="run"))
