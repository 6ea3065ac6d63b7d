"""Runs the `tune` command in the test's own process."""

from typing import NamedTuple

import pytest

from tuner.cli import main


class Finished(NamedTuple):
    status: int
    out: str
    err: str


@pytest.fixture
def command(capsys):
    def command(*arguments):
        with pytest.raises(SystemExit) as exit_:
            main([str(argument) for argument in arguments])
        return Finished(exit_.value.code, *capsys.readouterr())

    return command
