"""What all the searches of one run share."""

from collections import Counter, defaultdict
from dataclasses import dataclass, field
from random import Random

from tuned.plan import Plan
from tuned.problem import Target
from tuner.search.bench import Bench
from tuner.search.incumbents import Incumbents
from tuner.search.ledger import Ledger
from tuner.search.proposer import Experience


@dataclass
class Kinship:
    """What the searches for one kind of shape pass on to each other."""

    experience: Experience = field(default_factory=Experience)
    leaders: dict[Target, Plan] = field(default_factory=dict)


@dataclass
class Context:
    """`kinships` is by kind and mode. `turned` counts, by dtype, the turns of each knob."""

    bench: Bench
    ledger: Ledger
    incumbents: Incumbents
    random: Random = field(default_factory=Random)
    kinships: dict[tuple[str, str], Kinship] = field(default_factory=lambda: defaultdict(Kinship))
    turned: dict[str, Counter[str]] = field(default_factory=lambda: defaultdict(Counter))
