import subprocess
import sys
from pathlib import Path

import pytest

WINDOWS = """
[host_machine]
system = 'windows'
cpu_family = 'x86_64'
cpu = 'x86_64'
endian = 'little'
"""


def test_a_build_for_windows_stops_with_a_pointer_to_wsl(tmp_path):
    pytest.importorskip("mesonbuild")
    machine = tmp_path / "windows.ini"
    machine.write_text(WINDOWS)
    meson = [sys.executable, "-m", "mesonbuild.mesonmain"]
    setup = subprocess.run(
        [*meson, "setup", "--cross-file", machine, tmp_path / "build", Path(__file__).parents[1]],
        capture_output=True,
        check=False,
        text=True,
    )
    assert setup.returncode != 0
    assert "Install it inside WSL" in setup.stdout
