import pandas as pd
import pytest

import tuner
from tuned.profile import this_cpu
from tuner import benchmark
from tuner.errors import UsageError
from tuner.reference import describe_numpy

pytest_plugins = ["command_support"]


@pytest.fixture
def made_up_times(monkeypatch):
    """`standard` does 1 GFLOP/s, NumPy 10 and all else 20. Gives the sizes `standard` ran on."""
    sizes = []

    def against_numpy(problem, plans, **_):
        slow = [plan is not None and plan.algorithm == "standard" for plan in plans]
        sizes.extend([problem.n] * any(slow))
        return [problem.flops / (1e9 if s else 20e9) for s in slow], problem.flops / 10e9

    monkeypatch.setattr(benchmark, "against_numpy", against_numpy)
    return sizes


def test_the_ladder_has_each_dtype_and_thread_limit(made_up_times):
    table = tuner.bench(dtypes=["float32", "Double"], threads=[1, 2])
    assert table.groupby(["dtype", "threads"])["n"].agg(list).to_dict() == {
        (dtype, threads): [5, 10, 20, 40, 80, 160, 320, 640, 1280, 2560]
        for dtype in ("float32", "float64")
        for threads in (1, 2)
    }
    assert set(table["gflops"].round(6)) == {20}
    assert set(table["speedup"].round(6)) == {2}
    assert list(table["time_ratio"].fillna(0).round(6)) == [0, *[8] * 9] * 4


def test_sizes_that_would_take_too_long_are_left_out_and_it_says_so(made_up_times, command):
    status, out, err = command("bench", "--algorithms", "--threads", 1)
    assert (status, err) == (0, "")
    assert max(made_up_times) == 640
    assert "1280 left out 20.0 (8.00) 20.0 (8.00) 20.0 (8.00) 10.0" in " ".join(out.split())
    assert "Sizes are left out where one product would take over 1 s." in out
    assert out.startswith(f"{this_cpu()}, beside {describe_numpy()}")


def test_a_workload_is_really_timed(command, tmp_path):
    (tmp_path / "w.csv").write_text("name,dtype,m,n,k\n@sum,int16,30,20,10\nother,float32,4,4,4\n")
    arguments = ["--workload", tmp_path / "w.csv", "--dtype", "int16", "--threads", 1]
    status, out, _ = command("bench", *arguments, "--algorithms", "--csv", tmp_path / "t.csv")
    table = pd.read_csv(tmp_path / "t.csv")
    assert status == 0
    assert "@sum" in out
    assert set(table["name"]) == {"'@sum"}
    assert list(table["algorithm"]) == ["multiply", "standard", "tiled", "recursive", "packed"]
    assert list(table["gflops"] * table["seconds"]) == pytest.approx([12_000 / 1e9] * 5)


def test_a_dtype_that_the_workload_lacks_is_a_mistake():
    with pytest.raises(UsageError, match="no products of int8"):
        tuner.bench([{"m": 2, "n": 2, "k": 2}], dtypes=["int8"])
