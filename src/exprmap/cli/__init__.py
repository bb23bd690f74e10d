"""The ``exprmap`` command. Each subcommand imports the analysis only when it runs."""

from __future__ import annotations

import atexit
import gc
import logging
import os
import re
import sys
import warnings
from collections.abc import Sequence
from typing import Annotated, Any

from typer import Exit, Option, Typer, echo
from typer.main import get_command

import exprmap as em
from exprmap._utils.messages import ExprmapWarning, logger
from exprmap._utils.signals import stoppable
from exprmap.cli._convert import convert
from exprmap.cli._run import demo, run
from exprmap.cli._som import som

# Python's last garbage collections would take most of the time between Ctrl-C and the prompt.
atexit.register(gc.freeze)

app = Typer(
    no_args_is_help=True,
    add_completion=False,
    rich_markup_mode=None,
    pretty_exceptions_enable=False,
    context_settings={"help_option_names": ["-h", "--help"], "max_content_width": 100},
)
for command in (run, demo, som, convert):
    app.command()(command)


def main(arguments: Sequence[str] | None = None) -> None:
    """Run the command line. A user's mistake ends in one line and exit status 1."""
    if hasattr(sys.stdout, "reconfigure"):
        # Windows would write redirected output in a code page that lacks most letters.
        sys.stdout.reconfigure(encoding="utf-8", errors="backslashreplace")
    # The tools keep BLAS to one thread, and its idle threads would spin while Python starts.
    os.environ.setdefault("OPENBLAS_NUM_THREADS", "1")
    logger.addFilter(_notice_in_options)
    # Imports and figures make millions of objects that stay, and searching them takes a tenth.
    gc.set_threshold(50_000)
    try:
        with stoppable(), warnings.catch_warnings():
            warnings.simplefilter("default", ExprmapWarning)
            warnings.showwarning = _show_warning
            app(arguments, prog_name="exprmap")
    except (ValueError, OSError, ImportError, MemoryError) as error:
        named = isinstance(error, OSError) and error.filename and error.strerror
        text = f"{error.filename}: {error.strerror}" if named else str(error)  # type: ignore[union-attr]
        echo(f"Error: {_in_options(text) or 'out of memory'}", err=True)
        sys.exit(1)
    finally:
        logger.removeFilter(_notice_in_options)


def _in_options(message: object) -> str:
    """Put a message on one line, naming a command's option where it names a Python argument."""
    commands = get_command(app).commands.values()  # type: ignore[attr-defined]
    flags = {option.name: option.opts[0] for command in commands for option in command.params}
    line = " ".join(str(message).split())
    return re.sub(r"`(\w+)`", lambda name: flags.get(name[1], name[0]), line)


def _show_warning(message: Warning | str, *_: Any, **__: Any) -> None:
    echo(f"Warning: {_in_options(message)}", err=True)


def _notice_in_options(record: logging.LogRecord) -> bool:
    if "`" in str(record.msg):
        record.msg = _in_options(record.msg)
    return True


def _print_version(wanted: bool) -> None:
    if wanted:
        echo(f"exprmap {em.__version__}")
        raise Exit


@app.callback()
def _options(
    version: Annotated[
        bool, Option("--version", callback=_print_version, help="Show the version.")
    ] = False,
) -> None:
    """Take a first look at an expression table: quality, design, labels, groups and genes."""
