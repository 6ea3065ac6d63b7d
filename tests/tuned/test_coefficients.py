import json
import re
from pathlib import Path

import pytest
from profile_support import save

from _tuned_engine import ffi, lib
from tuned import Plan, ProfileWarning, cache
from tuned.coefficients import declared, to_array
from tuned.problem import Problem
from tuned.profile import Profile, read_profile, this_cpu
from tuned.schedule import decide
from tuner.profile_store import write_profile

pytest_plugins = ["profile_support"]
pytestmark = pytest.mark.usefixtures("shipped_dir")
ROOT = Path(__file__).parents[2]
LARGE = Problem(2000, 2000, 2000)


def write(path, **coefficients):
    write_profile(path, Profile(this_cpu(), {}).with_coefficients(coefficients))


def test_the_table_is_in_the_order_of_the_struct():
    struct = re.search(
        r"struct Coefficients \{(.*?)\};",
        (ROOT / "native/dispatch/machine.h").read_text(),
        re.DOTALL,
    )
    assert [name for name in re.findall(r"\w+", struct[1]) if name != "double"] == [*declared()]


def test_every_default_is_in_range():
    for coefficient in declared().values():
        assert all(coefficient.check(value) == value for value in coefficient.defaults.values())


def test_the_manual_lists_them_as_they_are_declared():
    rows = [
        f"| `{c.name}` | {c.unit} | {c.low:.10g} to {c.high:.10g} | "
        f"{'measured' if c.measured else 'searched' if c.searched else 'preset'} | {c.meaning} |"
        for c in declared().values()
    ]
    table = "\n".join(rows)
    assert table in (ROOT / "docs/cost-model.md").read_text(encoding="utf-8"), "\n" + table


def test_a_value_comes_from_the_profile_else_the_shipped_one_else_the_default(shipped_dir):
    def plan():
        cache.activate()
        return decide(LARGE._replace(dtype="float16"))[0]

    assert (plan().prefetch_a, plan().prefetch_b) == tuple(
        int(declared()[name].defaults[this_cpu().isa]) for name in ("prefetch_a", "prefetch_b")
    )
    write(shipped_dir / cache.file_name(this_cpu()), prefetch_a=11, prefetch_b=12)
    assert (plan().prefetch_a, plan().prefetch_b) == (11, 12)
    write(cache.profile_path(), prefetch_b=13)
    assert (plan().prefetch_a, plan().prefetch_b) == (11, 13)


def test_blocks_follow_the_share_of_the_cache():
    half, quarter = (decide(LARGE, Plan(), coefficients={"l2_share": x})[0] for x in (0.5, 0.25))
    assert half.nc == pytest.approx(2 * quarter.nc, abs=1)


@pytest.mark.parametrize("value", [0, -1, 1e9, "0.5", True, None, [0.5]])
def test_a_bad_value_is_named_and_the_profile_ignored(value):
    save()
    path = Path(cache.profile_path())
    path.write_text(
        json.dumps(json.loads(path.read_text()) | {"coefficients": {"l1_share": value}})
    )
    with pytest.warns(ProfileWarning, match="l1_share must be a number from"):
        cache.activate()


def test_a_later_releases_coefficient_is_ignored():
    write(cache.profile_path(), l1_share=0.25, not_yet_known=3)
    assert read_profile(cache.profile_path()).coefficients == {"l1_share": 0.25}


def test_the_engine_itself_refuses_a_value_out_of_range():
    values = to_array({})
    values[0] = -1
    assert lib.tuned_install(ffi.NULL, 0, values) == lib.TUNED_INVALID_PLAN
