"""`tune run` and `tune record`, as a shell would start them."""

import csv
import os
import pty
import signal
import subprocess
import sys
import textwrap

import pytest

from tuner import launch
from tuner.errors import UsageError
from tuner.workload import load_workload

MODE = "__import__('sys').modules['tuned.interception'].mode_in_force()"


@pytest.fixture(autouse=True)
def in_empty_folder(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)


def tune(verb, source, *options):
    """The command line that runs `source` as the program app.py."""
    with open("app.py", "w") as file:  # noqa: PTH123
        file.write(textwrap.dedent(source))
    output = ["-o", "calls.csv"] if verb == "record" else []
    return [sys.executable, "-m", "tuner", verb, *output, *options, "--", sys.executable, "app.py"]


def finish(command, **keywords):
    return subprocess.run(
        command, capture_output=True, text=True, timeout=120, check=False, **keywords
    )


def recorded():
    with open("calls.csv") as file:  # noqa: PTH123
        return [(int(row["m"]), int(row["calls"])) for row in csv.DictReader(file)]


@pytest.mark.parametrize("verb", ["run", "record"])
def test_streams_arguments_and_status_pass_through(verb):
    source = f"""
        import sys, numpy as np
        print(input(), sys.argv[1:], {MODE}, np.ones(3) @ np.ones(3))
        print("to stderr", file=sys.stderr)
        sys.exit(7)
    """
    done = finish([*tune(verb, source, "--mode", "fast"), "--help", "a b"], input="typed\n")
    assert (done.returncode, done.stdout) == (7, "typed ['--help', 'a b'] fast 3.0\n")
    assert done.stderr.startswith("to stderr\n")


@pytest.mark.parametrize("verb", ["run", "record"])
@pytest.mark.parametrize("number", [signal.SIGTERM, signal.SIGINT])
def test_signals_reach_the_program_and_its_end_is_ours(verb, number):
    source = """
        import signal, time, numpy as np
        signal.signal(signal.SIGINT, signal.SIG_DFL)
        np.ones((5, 2)) @ np.ones((2, 2))
        print(flush=True)
        time.sleep(60)
    """
    with subprocess.Popen(
        tune(verb, source), stdout=subprocess.PIPE, start_new_session=True
    ) as process:
        process.stdout.readline()
        process.send_signal(number)
        assert process.wait(30) == -number
    if verb == "record":
        assert recorded() == [(5, 1)]


@pytest.mark.filterwarnings("ignore:This process .* is multi-threaded")
@pytest.mark.parametrize(("leaves_the_terminal", "presses"), [(False, 1), (True, 0)])
def test_ctrl_c_reaches_the_program_from_the_terminal_alone(leaves_the_terminal, presses):
    """Two signals in quick succession can count as one, so only the second case shows a copy."""
    source = f"""
        import os, signal, sys
        signal.pthread_sigmask(signal.SIG_BLOCK, [signal.SIGINT, signal.SIGUSR1])
        if {leaves_the_terminal}:
            os.setpgid(0, 0)
        print("ready", flush=True)
        signal.sigwait([signal.SIGUSR1])
        sys.exit(10 + (signal.SIGINT in signal.sigpending()))
    """
    command = tune("record", source)
    child, terminal = pty.fork()
    if not child:
        os.execv(command[0], command)
    with os.fdopen(terminal, "r+b", buffering=0) as keyboard:
        assert b"ready" in keyboard.readline()
        keyboard.write(b"\x03")
        while keyboard.read(1) != b"C":  # of the echo ^C, which follows the signal
            pass
        os.kill(child, signal.SIGUSR1)  # is passed on after Ctrl-C would have been
        assert os.waitstatus_to_exitcode(os.waitpid(child, 0)[1]) == 10 + presses


def test_children_and_workers_are_caught_and_counted(tmp_path):
    source = """
        import multiprocessing, os, subprocess, sys
        import joblib, numpy as np

        def work(m):
            return (np.full((m, 3), 123456.0) @ np.ones((3, 2))).shape[0]

        if __name__ == "__main__":
            work(11), work(11)
            np.ones((700, 700)) @ np.ones((700, 700))
            assert joblib.Parallel(2)(joblib.delayed(work)(12) for _ in range(3)) == [12] * 3
            for m, method in [(13, "fork"), (14, "spawn")]:
                with multiprocessing.get_context(method).Pool(2) as pool:  # which kills them
                    pool.map(work, [m] * 4)
            subprocess.run([sys.executable, "-c", "import numpy as n; n.eye(15) @ n.eye(15)"])
            tables = len(os.listdir(os.environ["TUNED_RECORD_DIR"]))
            for _ in range(20):
                if not os.fork():
                    os._exit(work(16))
                os.wait()
            assert len(os.listdir(os.environ["TUNED_RECORD_DIR"])) == tables
    """
    done = finish(tune("record", source))
    assert done.returncode == 0, done.stderr
    assert recorded()[0] == (700, 1)
    assert sorted(recorded())[:-1] == [(11, 2), (12, 3), (13, 4), (14, 4), (15, 1), (16, 20)]
    assert len(load_workload("calls.csv")) == 7
    assert "123456" not in (tmp_path / "calls.csv").read_text()


def under_tune(source, **environment):
    """Run code as `tune run` would, without paying for the command's own start."""
    command = [sys.executable, "-c", source]
    return finish(command, env=launch._environment_for(command, "accurate") | environment)


@pytest.mark.parametrize("first", ["numpy", "numpy.linalg", "tuned", "tuned.plan", "_tuned_engine"])
def test_whatever_is_imported_first(first):
    done = under_tune(f"import {first}, numpy; print({MODE}, type(numpy.__loader__).__name__)")
    assert (done.stdout, done.stderr) == ("accurate SourceFileLoader\n", "")


def test_a_program_can_set_its_threads_before_numpy_loads():
    source = (
        "import os, sys; print('numpy' in sys.modules); os.environ['OMP_NUM_THREADS'] = '1'; "
        "import numpy, _tuned_engine; print(_tuned_engine.lib.tuned_thread_limit())"
    )
    assert under_tune(source).stdout == "False\n1\n"


@pytest.mark.parametrize("extra", ["", "import numpy", "raise ValueError"])
def test_an_existing_sitecustomize_still_runs(tmp_path, monkeypatch, extra):
    (tmp_path / "site").mkdir()
    (tmp_path / "site" / "sitecustomize.py").write_text(f"print('theirs')\n{extra}")
    monkeypatch.setenv("PYTHONPATH", str(tmp_path / "site"), prepend=os.pathsep)
    done = under_tune(f"import numpy; print({MODE})")
    assert done.stdout == "theirs\naccurate\n"
    assert ("ValueError" in done.stderr) == ("raise" in extra)


def test_a_python_without_tuned_runs_and_says_so():
    done = under_tune("import sys; sys.modules['tuned'] = None; import numpy; print('ran')")
    assert done.stdout == "ran\n"
    assert "runs without tuned" in done.stderr


@pytest.mark.parametrize("stderr", ["sys.stderr.close()", "sys.stderr = None"])
@pytest.mark.parametrize("fault", ["sys.modules['tuned'] = None", "pass"])
def test_a_complaint_does_not_hurt_a_program_without_stderr(tmp_path, stderr, fault):
    (tmp_path / "file").touch()  # in which no table can be made
    source = f"import sys; {stderr}; {fault}; import numpy; print('ran')"
    assert under_tune(source, TUNED_RECORD_DIR=str(tmp_path / "file")).stdout == "ran\n"


def test_the_launcher_itself_does_not_wait_for_numpy():
    source = "import sys, tuner.cli, tuner.launch; print('numpy' in sys.modules)"
    assert finish([sys.executable, "-c", source]).stdout == "False\n"


def test_a_broken_pipe_ends_other_programs_as_usual():
    done = finish([sys.executable, "-m", "tuner", "run", "--", "sh", "-c", "yes | head -n 1"])
    assert (done.stdout, done.stderr) == ("y\n", "")


@pytest.mark.parametrize("mode", ["accurate", "fast", "reproducible"])
def test_each_call_is_listed_in_its_mode(mode):
    source = """
        import numpy as np, tuned
        np.eye(3) @ np.eye(3)
        np.dot(np.eye(4), np.eye(4))
        for mode in "accurate", "fast", "reproducible":
            tuned.multiply(np.eye(5), np.eye(5), mode=mode)
        tuned.gemm(np.eye(6), np.eye(6), np.eye(6), mode="reproducible")
    """
    done = finish(tune("record", source, "--mode", mode))
    assert (done.returncode, done.stderr) == (0, "")
    assert sorted((row.problem.m, row.problem.mode) for row in load_workload("calls.csv")) == [
        *[(3, mode), (4, mode)],
        *[(5, "accurate"), (5, "fast"), (5, "reproducible"), (6, "reproducible")],
    ]


LONG_DOUBLES = "x = np.ones((3, 3), np.longdouble); x @ x; x @ x"
WHY = "2 went to NumPy because the engine does not compute this dtype"


@pytest.mark.parametrize(
    ("source", "rows", "message"),
    [
        ("pass", [], "is empty: no Python process of the program loaded NumPy"),
        ("import numpy", [], "is empty: the program made no products"),
        (
            f"import numpy as np; {LONG_DOUBLES}; np.ones((0, 2)) @ np.ones((2, 2))",
            [],
            f"is empty: there is nothing to tune in the program's 3 calls ({WHY}; 1 had an empty",
        ),
        (
            f"import numpy as np; {LONG_DOUBLES}; np.eye(4) @ np.eye(4)",
            [(4, 1)],
            f"leaves out 2 calls ({WHY})",
        ),
    ],
)
def test_it_says_what_the_file_does_not_list_and_why(source, rows, message):
    [line] = finish(tune("record", source)).stderr.splitlines()
    assert line.startswith(f"Warning: calls.csv {message}")
    assert recorded() == rows


@pytest.mark.filterwarnings("error")
def test_a_product_whose_plan_is_numpy_is_listed(tmp_path):
    source = "import numpy, tuned; x = numpy.eye(4); tuned.multiply(x, x, plan=tuned.Plan('numpy'))"
    launch.record([sys.executable, "-c", source], tmp_path / "calls.csv")
    assert recorded() == [(4, 1)]


def test_a_failed_program_does_not_cost_the_last_recording(tmp_path):
    output = tmp_path / "calls.csv"
    output.write_text("m,n,k\n1,2,3\n")
    with pytest.warns(UserWarning, match="is unchanged"):
        assert launch.record([sys.executable, "-c", "exit(3)"], output) == 3
    assert output.read_text() == "m,n,k\n1,2,3\n"


@pytest.mark.parametrize(
    ("command", "output", "message"),
    [
        ([], "calls.csv", "give a command"),
        (["no-such-program"], "calls.csv", "'no-such-program': it was not found"),
        ([sys.executable, "-uI", "app.py"], "calls.csv", "-I keeps tuned from loading"),
        ([sys.executable, "-X", "dev", "-E", "app.py"], "calls.csv", "-E keeps tuned from loading"),
        ([sys.executable, "-c", "open('ran', 'w')"], "missing/calls.csv", "cannot write"),
        ([sys.executable, "-c", "open('ran', 'w')"], ".", "cannot write"),
    ],
)
def test_mistakes_are_named_before_anything_runs(tmp_path, command, output, message):
    with pytest.raises(UsageError, match=message):
        launch.record(command, tmp_path / output)
    assert not list(tmp_path.iterdir())


@pytest.mark.parametrize(
    "words", ["app.py -I", "-m pytest -E", "-c pass -S", "-WError", "-um x -I"]
)
def test_the_programs_own_options_are_not_pythons(words):
    assert launch._isolating_option(["python3", *words.split()]) is None
