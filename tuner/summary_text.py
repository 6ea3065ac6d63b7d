"""Puts a program's summary into words, which answer: did it get faster?"""

from collections.abc import Iterator, Sequence
from typing import TYPE_CHECKING

from tuner.reports.wording import MISSING, duration, figure
from tuner.text import counted

if TYPE_CHECKING:
    from tuner.summary import NotTaken, Product, Summary

_MOST_NOT_TAKEN = 8
_LEAST_GAIN = 1.02  # less is within the replay's noise


def lines_of(summary: "Summary") -> Iterator[str]:
    """The products, the verdict on them, and then the calls that stay with NumPy."""
    if not summary.products and not summary.not_taken:
        yield "The program made no products that tuned could speed up."
    if summary.products:
        speeds = ["before", "after"] if summary.has_learnt else ["speed"]
        yield from _table(
            ["product (m x n x k)", "condition", "calls", "seconds", *speeds, "seconds saved"],
            [_cells(product, summary.has_learnt) for product in summary.products],
            flush_left=(0, 1),
        )
        if summary.other_calls:
            others = counted(summary.other_calls, "call")
            yield f"and {others} of cheaper products, in {summary.other_seconds:.3f} s"
        yield ""
        yield f"Speeds compare with {summary.reference}, on random data in the same condition."
        if summary.handicap:
            yield summary.handicap
        if any(product.speeds and product.speeds.disturbed for product in summary.products):
            yield "Other programs kept the CPUs busy, so the speeds may be far off."
        yield from _verdict(summary)
    if summary.not_taken:
        if summary.products:
            yield ""
        yield from _not_taken(summary.not_taken)


def _cells(product: "Product", has_learnt: bool) -> list[str]:
    cells = [product.target.describe(), str(product.condition)]
    cells += [f"{product.calls:,}", f"{product.seconds:.3f}"]
    if not product.speeds:
        return cells + [MISSING] * (2 + has_learnt)
    speeds = [figure(speed, "x") for speed in product.speeds[: 1 + has_learnt]]
    without = product.seconds if has_learnt else product.numpy_seconds
    return [*cells, *speeds, f"{without - product.seconds_after:z.3f}"]


def _verdict(summary: "Summary") -> Iterator[str]:
    timed = [product for product in summary.products if product.speeds]
    if len(timed) < len(summary.products):
        yield f"Those marked {MISSING} were too long or too big to replay, and are left out below."
    if not timed:
        return
    took = sum(product.seconds for product in timed)
    now = sum(product.seconds_after for product in timed)
    numpys = sum(product.numpy_seconds for product in timed)
    yield (
        f"These products took {duration(took)}, where NumPy would take about {duration(numpys)}: "
        f"{figure(numpys / took, 'x')} its speed."
    )
    if not summary.has_learnt:
        return
    if now * _LEAST_GAIN < took:
        yield (
            f"With what was learnt they should take {duration(now)}: "
            f"{figure(numpys / now, 'x')} NumPy's speed, and {duration(took - now)} less a run."
        )
    else:
        yield "The search found nothing that makes them clearly faster."


def _not_taken(calls: Sequence["NotTaken"]) -> Iterator[str]:
    shown, hidden = calls[:_MOST_NOT_TAKEN], calls[_MOST_NOT_TAKEN:]
    yield from _table(
        ["left to NumPy", "calls", "seconds", "because"],
        [[call.label, f"{call.calls:,}", f"{call.seconds:.3f}", call.reason] for call in shown],
        flush_left=(0, 3),
    )
    for reason in dict.fromkeys(call.reason for call in hidden):
        count = sum(call.calls for call in hidden if call.reason == reason)
        yield f"and {counted(count, 'cheaper call')} because {reason}"


def _table(header: list[str], rows: list[list[str]], flush_left: Sequence[int]) -> Iterator[str]:
    widths = [max(map(len, column)) for column in zip(header, *rows, strict=True)]
    for row in header, *rows:
        cells = (
            cell.ljust(width) if place in flush_left else cell.rjust(width)
            for place, (cell, width) in enumerate(zip(row, widths, strict=True))
        )
        yield "  ".join(cells).rstrip()
