import re
from pathlib import Path

import pytest

CHECKS = [
    pytest.param(name, id=f"{source.stem.removesuffix('_checks')}-{name}")
    for source in sorted(Path(__file__).parent.glob("*_checks.cpp"))
    for name in re.findall(r"^COMMAND\((\w+)\)", source.read_text(), flags=re.MULTILINE)
]


@pytest.mark.parametrize("name", CHECKS)
def test_check_passes(run_command, name):
    assert run_command(name) == ""
