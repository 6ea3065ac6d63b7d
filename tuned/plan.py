"""An algorithm with its parameters."""

from typing import Any, NoReturn, Self, SupportsIndex

from _tuned_engine import ffi, lib
from tuned.parameters import PARAMETERS, Value

AUTOMATIC = "automatic"
"""How reports write an algorithm that is left out."""

_ALL_LEFT_OUT = dict.fromkeys(PARAMETERS, lib.TUNED_LEFT_OUT)


class Plan:
    """How to compute a product: an algorithm, and values for some of its parameters.

    The engine derives whatever is left out for each call, so ``Plan()`` is the untuned default.
    A parameter reads as an attribute, which is None if it was left out.
    ``tuned.parameters.PARAMETERS`` gives every parameter's range and meaning.

    >>> plan = Plan(algorithm="recursive", cutoff=400)
    >>> plan.cutoff, plan.leaf
    (400, None)
    >>> print(plan.replace(leaf=16))
    recursive cutoff=400 leaf=16
    """

    __slots__ = ("_native",)
    _native: bytes  # a valid tuned_plan, which the binding reads without running Python

    def __new__(
        cls, algorithm: str | None = None, **parameters: SupportsIndex | str | None
    ) -> Self:
        struct = ffi.new("tuned_plan*", _ALL_LEFT_OUT)
        for name, value in {"algorithm": algorithm, **parameters}.items():
            if name not in PARAMETERS:
                raise TypeError(f"a plan has no parameter {name!r}, only {', '.join(PARAMETERS)}")
            if value is not None:
                setattr(struct, name, PARAMETERS[name].encode(value))
        plan = super().__new__(cls)
        object.__setattr__(plan, "_native", bytes(ffi.buffer(struct)))
        return plan

    @classmethod
    def classic(cls, algorithm: str) -> Self:
        """`algorithm` with the classic hand-picked values of its parameters."""
        values = {p.name: p.classic for p in PARAMETERS.values() if algorithm in p.algorithms}
        return cls.from_dict(values | {"algorithm": algorithm})

    @classmethod
    def from_dict(cls, values: dict[str, Any]) -> Self:
        """The inverse of `as_dict`."""
        return cls(**values)

    @classmethod
    def from_struct(cls, struct: Any) -> Self:
        """The plan that a C `tuned_plan` holds."""
        return cls.from_dict(_values_of(struct))

    def to_struct(self) -> Any:
        """A new C `tuned_plan*` that holds this plan."""
        return ffi.from_buffer("tuned_plan*", bytearray(self._native))

    def as_dict(self) -> dict[str, Value]:
        """The parameters that are not left out."""
        return _values_of(self.to_struct())

    def replace(self, **changes: SupportsIndex | str | None) -> Self:
        """A copy with some parameters changed. None leaves one out."""
        return self.from_dict({**self.as_dict(), **changes})

    def __getattr__(self, name: str) -> Any:
        if name not in PARAMETERS:
            raise AttributeError(f"a plan has no parameter {name!r}", name=name, obj=self)
        return PARAMETERS[name].decode(getattr(self.to_struct(), name))

    def __dir__(self) -> list[str]:
        return [*super().__dir__(), *PARAMETERS]

    def __setattr__(self, name: str, value: object) -> NoReturn:
        raise AttributeError("a plan cannot be changed; replace() makes a changed copy")

    def __delattr__(self, name: str) -> NoReturn:
        self.__setattr__(name, None)

    def __eq__(self, other: object) -> bool:
        return self._native == other._native if isinstance(other, Plan) else NotImplemented

    def __hash__(self) -> int:
        return hash(self._native)

    def __reduce__(self) -> tuple[object, ...]:
        # By name, because the struct's layout may differ in the release that reads the pickle.
        return self.from_dict, (self.as_dict(),)

    def __repr__(self) -> str:
        return f"Plan({', '.join(f'{name}={value!r}' for name, value in self.as_dict().items())})"

    def __str__(self) -> str:
        values = self.as_dict()
        algorithm = str(values.pop("algorithm", AUTOMATIC))
        return " ".join([algorithm, *(f"{name}={value}" for name, value in values.items())])


def _values_of(struct: Any) -> dict[str, Value]:
    decoded = ((name, p.decode(getattr(struct, name))) for name, p in PARAMETERS.items())
    return {name: value for name, value in decoded if value is not None}
