"""The plans that are in force, and the entries that a run puts in their place."""

from _tuned_engine import lib
from tuned import cache
from tuned.plan import Plan
from tuned.problem import Problem, Target
from tuned.profile import Entry
from tuner import profile_store
from tuner.search.results import Outcome
from tuner.search.shapes import search_cases


class Incumbents:
    """What a run has to beat is what was in force when it began, or what it has kept since."""

    def __init__(self) -> None:
        self._stored = profile_store.stored_entries()
        cache.activate()
        self.outcomes: dict[Target, Outcome] = {}

    def was_tuned(self, target: Target) -> bool:
        """Whether an earlier run left an entry for exactly this."""
        return target in self._stored

    def plan_for(self, target: Target) -> Plan:
        """That may be another thread limit's plan, a shipped one, the default, or NumPy."""
        if target in self.outcomes:
            return self.outcomes[target].entry.plan
        if target in self._stored:  # which TUNED_PROFILE could hide from the engine
            return self._stored[target].plan
        problem = target if isinstance(target, Problem) else search_cases(target)[0].problem
        decision = lib.tuned_look_up(problem.to_struct())
        return Plan.from_struct(decision.plan)

    def keep(self, label: str, entry: Entry, gain: float) -> None:
        """Write `entry` to the profile. Its plan measured `gain` times the incumbent's speed."""
        incumbent, earlier = self.plan_for(entry.target), self.outcomes.get(entry.target)
        kept = profile_store.store(entry, incumbent)
        if kept.plan != entry.plan:  # another tuner's winner, whose gain we do not know
            self.outcomes[entry.target] = Outcome(label, kept, replaced=False, gain=1.0)
        else:
            replaced = entry.plan != incumbent or bool(earlier and earlier.replaced)
            total = gain * (earlier.gain if earlier else 1.0)
            self.outcomes[entry.target] = Outcome(label, kept, replaced, total)
