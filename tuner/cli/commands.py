"""Declares the commands. Each imports its work only when it runs, which keeps --help quick."""

import time
from pathlib import Path
from typing import Any

import click
from click.core import ParameterSource

from tuner.cli import options

_RUNS_A_PROGRAM = {"allow_interspersed_args": False}
_program = click.argument("command", nargs=-1, required=True)


def _examples(*lines: str) -> str:
    return "\b\nExamples:\n" + "\n".join(f"  {line}" for line in lines)


@click.group(
    invoke_without_command=True,
    context_settings={"help_option_names": ["-h", "--help"]},
    epilog=_examples(
        "tune                                search for two minutes",
        "tune --budget 10m --dtype float32   search longer, for one dtype",
        "tune learn -- python app.py         search for the products of a program",
        "tune --workload shapes.csv          search for exactly these products",
        "tune report --html report.html      see what was gained",
        "tune run -- python app.py           speed up a program without editing it",
    ),
)
@options.budget("2m")
@options.dtypes("Tune mainly for this dtype, such as float32.")
@options.threads
@options.workload
@click.option(
    "--storage", metavar="URL", help="Share the search with other hosts: postgresql://host/db."
)
@options.quiet
@click.version_option(package_name="tuned-gemm", message="%(package)s %(version)s")
@click.pass_context
def tune(context: click.Context, /, **settings: Any) -> None:
    """Find the fastest way to multiply matrices on this machine, and remember it.

    Without a command, time many block sizes and other settings, and save the fastest in this
    machine's profile, a file that `import tuned` loads. Each run continues the last one's search.
    """
    if not context.invoked_subcommand:
        started = time.monotonic()  # the imports count against the budget
        from tuner.cli.tuning import tune_and_summarise

        context.exit(tune_and_summarise(**settings, started=started))
    for option in context.command.params:
        name = option.name or ""
        if name in settings and context.get_parameter_source(name) is ParameterSource.COMMANDLINE:
            context.fail(f"{option.opts[0]} cannot come before `{context.invoked_subcommand}`.")


@tune.command(epilog=_examples("tune show", "tune show --json"))
@click.option("--json", "as_json", is_flag=True, help="Print JSON, for other programs.")
def show(as_json: bool) -> None:
    """Print the tuned settings that this machine uses."""
    from tuner.cli import profiles

    profiles.show_json() if as_json else profiles.show()


@tune.command(epilog=_examples("tune export zen5.json", "tune export /shared/profiles/"))
@click.argument("file", type=click.Path(readable=False))
@options.quiet
def export(file: str) -> None:
    """Copy this machine's profile to a file, or into a folder.

    Machines with the same type of CPU can then `tune import` it, or name it in TUNED_PROFILE.
    """
    from tuner.cli import profiles

    profiles.export(file)


@tune.command("import", epilog=_examples("tune import zen5.json"))
@click.argument("file", type=click.Path(exists=True, dir_okay=False))
@options.quiet
def import_(file: str) -> None:
    """Merge an exported profile into this machine's."""
    from tuner.cli import profiles

    profiles.import_(file)


@tune.command(epilog=_examples("tune clear", "tune clear --yes"))
@click.option("-y", "--yes", is_flag=True, help="Do not ask first, even on a terminal.")
@options.quiet
def clear(yes: bool) -> None:
    """Delete this CPU's profile and tuning history."""
    from tuner.cli import profiles

    profiles.clear(ask=not yes)


@tune.command(epilog=_examples("tune report", "tune report --html report.html --csv trials.csv"))
@options.output("--html", help="Also write a page of plots, which works offline.")
@options.output("--csv", help="Also write a row for each candidate that was timed.")
@click.option(
    "--threads",
    type=click.IntRange(min=1),
    metavar="N",
    help="Show only the speeds for this thread limit.",
)
@options.quiet
def report(html: Path | None, csv: Path | None, threads: int | None) -> None:
    """Say what tuning gained, where, and whether more would pay."""
    from tuner.cli.reporting import report

    report(html, csv, threads)


@tune.command(
    epilog=_examples(
        "tune bench --dtype float32 --threads 1",
        "tune bench --threads",
        "tune bench --algorithms",
        "tune bench --workload shapes.csv --csv times.csv",
    )
)
@options.workload
@options.dtypes("Time this dtype, such as float32.")
@options.threads_or_scaling
@options.mode
@click.option(
    "--algorithms",
    is_flag=True,
    help="Also time the algorithms standard, tiled, recursive and packed.",
)
@options.output("--csv", help="Also write the timings.")
@options.quiet
def bench(threads: tuple[int | str, ...], **settings: Any) -> None:
    """Time tuned.multiply beside NumPy.

    The products are square matrices of many sizes, unless --workload lists others.
    """
    from tuner.cli.benchmarking import bench_and_print

    limits = [limit for limit in threads if limit != options.SCALING]
    bench_and_print(**settings, threads=limits, scaling=options.SCALING in threads)


@tune.command(
    context_settings=_RUNS_A_PROGRAM,
    epilog=_examples("tune learn -- python app.py", "tune learn --budget 5m -- pytest tests/"),
)
@options.budget("1m")
@options.threads
@options.output("-o", "--output", help="Also write the products to a workload file.")
@options.mode
@options.quiet
@_program
def learn(**settings: Any) -> None:
    """Run a Python program once, and tune for its matrix products.

    The search starts when the program ends, even if you stop it with Ctrl-C. Afterwards, start
    the program with `tune run` to use the results.
    """
    from tuner import launch
    from tuner.cli.learning import learn

    launch.exit_like(learn(**settings))


@tune.command(
    context_settings=_RUNS_A_PROGRAM,
    epilog=_examples("tune run -- python app.py", "tune run --summary -- python app.py"),
)
@options.mode
@click.option("--summary", is_flag=True, help="Afterwards, say on stderr what its products gained.")
@_program
def run(mode: str, summary: bool, command: tuple[str, ...]) -> None:
    """Run a Python program with faster matrix products."""
    from tuner import launch

    if not summary:
        launch.run(command, mode=mode)
    from tuner.cli.learning import run_and_summarise

    launch.exit_like(run_and_summarise(command, mode))


@tune.command(
    context_settings=_RUNS_A_PROGRAM,
    epilog=_examples("tune record -o shapes.csv -- python app.py", "tune --workload shapes.csv"),
)
@options.output("-o", "--output", required=True, help="The workload file to write.")
@options.mode
@_program
def record(output: Path, mode: str, command: tuple[str, ...]) -> None:
    """Run a Python program, and list its matrix products in a file."""
    from tuner import launch

    launch.exit_like(launch.record(command, output, mode=mode))
