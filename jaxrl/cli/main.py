"""The entry point. Commands import JAX only once they run, so that help and usage errors come at once."""

import sys
import warnings

import typer

from jaxrl.cli import benchmarking, describing, inspecting, training
from jaxrl.core.errors import InputError

app = typer.Typer(
    help="Reinforcement learning in JAX: train, sweep and inspect agents.",
    no_args_is_help=True,
    add_completion=False,
    rich_markup_mode=None,
    pretty_exceptions_enable=False,
)
app.command()(training.train)
app.command()(training.sweep)
app.command()(training.confirm)
app.command()(inspecting.report)
app.command("eval")(inspecting.evaluate)
app.command()(inspecting.render)
app.command()(describing.solve)
app.command("list")(describing.list_names)
app.command()(benchmarking.bench)


def main(arguments: list[str] | None = None) -> None:
    """Run a command. Bad input exits with status 2, and a file that cannot be written with 1."""
    arguments = sys.argv[1:] if arguments is None else arguments
    try:
        with warnings.catch_warnings():
            warnings.showwarning = lambda message, *_, **__: print(f"Warning: {message}", file=sys.stderr)
            app(arguments, prog_name="jaxrl", obj=arguments)
    except (InputError, OSError) as error:
        print(f"Error: {error}", file=sys.stderr)
        sys.exit(2 if isinstance(error, InputError) else 1)
