"""The `spice` command.

Each verb is a module with `configure_parser(parser)`, which sets `run` as a default. Verbs import
large libraries inside `run`, so that `--help` and `spice graph` start quickly.
"""

import argparse
import importlib
import os
import sys
from collections.abc import Sequence

from spice_ros.errors import SpiceError

VERBS = {
    "parse": "parse recordings, bags or text into a scene graph",
    "graph": "show, query, edit and export a store",
    "view": "view a graph and its transcripts in a browser",
    "train": "train or fine-tune a parser checkpoint",
    "data": "build dialogue files to train and evaluate on",
    "evaluate": "score a checkpoint on dialogue files",
    "intent": "recognize a person's plan and interpret instructions",
    "mcp": "serve a store to LLM agents over the Model Context Protocol",
    "doctor": "check the installation and suggest fixes",
}


def main(arguments: Sequence[str] | None = None) -> int:
    arguments = sys.argv[1:] if arguments is None else arguments
    parser = argparse.ArgumentParser(prog="spice", description="Speech to scene graph.")
    subparsers = parser.add_subparsers(metavar="VERB", required=True)
    for verb, summary in VERBS.items():
        subparser = subparsers.add_parser(verb, help=summary, description=summary)
        if verb in arguments[:1]:
            importlib.import_module(f"spice_ros.cli.{verb}").configure_parser(subparser)
    options = parser.parse_args(arguments)
    try:
        exit_status = int(options.run(options) or 0)
        sys.stdout.flush()
        return exit_status
    except BrokenPipeError:  # The reader has exited, as in `spice graph history | head`.
        os.dup2(os.open(os.devnull, os.O_WRONLY), sys.stdout.fileno())  # For the flush at exit.
        return 141
    except (SpiceError, OSError) as error:
        print(f"spice: {error}", file=sys.stderr)
        return 1
    except KeyboardInterrupt:
        return 130
