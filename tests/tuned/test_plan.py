import copy
import pickle

import numpy as np
import pytest

from _tuned_engine import ffi
from tuned.parameters import ALGORITHMS, PARAMETERS
from tuned.plan import Plan

NUMBERS = [parameter for parameter in PARAMETERS.values() if not parameter.choices]
CHOICES = [parameter for parameter in PARAMETERS.values() if parameter.choices]


def test_the_table_declares_every_field_of_the_struct():
    assert set(PARAMETERS) == {name for name, _ in ffi.typeof("tuned_plan").fields}
    assert PARAMETERS["algorithm"].choices == ALGORITHMS


def test_parameters_read_as_attributes_and_the_rest_are_left_out():
    plan = Plan(algorithm="recursive", cutoff=np.int64(400), leaf=16)
    assert (plan.algorithm, plan.cutoff, plan.leaf, plan.tile) == ("recursive", 400, 16, None)
    assert plan.as_dict() == {"algorithm": "recursive", "cutoff": 400, "leaf": 16}
    assert Plan().as_dict() == {}
    assert not hasattr(plan, "colour")


@pytest.mark.parametrize("parameter", NUMBERS, ids=lambda parameter: parameter.name)
def test_a_number_is_valid_in_its_range_only(parameter):
    name, low, high = parameter.name, parameter.low, parameter.high
    for value in low, high:
        assert getattr(Plan(**{name: value}).to_struct(), name) == value
    for value in low - 1, high + 1, -1, 2**32 + low, 10**400, float(low), str(low), True:
        with pytest.raises(ValueError, match=f"^{name} .* from {low} to {high}, not"):
            Plan(**{name: value})


@pytest.mark.parametrize("parameter", CHOICES, ids=lambda parameter: parameter.name)
def test_a_choice_is_one_of_its_names(parameter):
    name = parameter.name
    for number, choice in enumerate(parameter.choices):
        plan = Plan(**{name: choice})
        assert (getattr(plan, name), getattr(plan.to_struct(), name)) == (choice, number)
    for value in "nonsense", 0, ["tiled"]:
        with pytest.raises(ValueError, match=f"^{name} .* {', '.join(parameter.choices)}, not"):
            Plan(**{name: value})


def test_an_unknown_parameter_is_named_beside_the_known_ones():
    with pytest.raises(TypeError, match=r"'tiles'.* cutoff"):
        Plan(tiles=4)


def test_a_plan_cannot_be_changed():
    plan = Plan("tiled", tile=32)
    for name in "tile", "_native":
        with pytest.raises(AttributeError):
            setattr(plan, name, 4)
        with pytest.raises(AttributeError):
            delattr(plan, name)
    plan.to_struct().tile = 4
    assert plan.replace(tile=None, algorithm="packed") == Plan("packed")
    assert plan == Plan("tiled", tile=32)


def test_equal_plans_are_one_key_and_survive_copying():
    plan = Plan("direct", pack="b", kc=128)
    copies = [pickle.loads(pickle.dumps(plan)), copy.deepcopy(plan), eval(repr(plan))]
    assert {plan, *copies, Plan.from_struct(plan.to_struct())} == {plan}
    assert plan not in (plan.replace(kc=64), "direct")


def test_the_classic_plans():
    assert Plan.classic("standard") == Plan("standard")
    assert str(Plan.classic("tiled")).startswith("tiled tile=80")
    recursive, packed = Plan.classic("recursive"), Plan.classic("packed")
    assert (recursive.cutoff, recursive.leaf) == (400, 16)
    assert (packed.mr, packed.nr, packed.prefetch_l2, packed.tile) == (30, 8, 16, None)
