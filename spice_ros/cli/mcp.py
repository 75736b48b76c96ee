"""`spice mcp`: serve a store to an LLM agent over standard input and output."""

from argparse import ArgumentParser, Namespace
from contextlib import closing
from pathlib import Path

from spice_ros.cli.graph import resolve_store_path
from spice_ros.cli.parse import add_settings_options, load_settings_from_options
from spice_ros.errors import SpiceError


def configure_parser(parser: ArgumentParser) -> None:
    parser.add_argument(
        "--store", type=Path, help="default: the `store` setting, or else the namespace's store"
    )
    parser.add_argument("--allow-write", action="store_true", help="also serve the `tell` tool")
    add_settings_options(parser)
    parser.set_defaults(run=_run_server)


def _run_server(options: Namespace) -> None:
    from spice_ros.mcp.server import create_server
    from spice_ros.mcp.store_session import StoreSession

    settings = load_settings_from_options(options)
    if options.allow_write and settings.mode == "read_only":
        raise SpiceError("--allow-write conflicts with the setting mode = read_only")
    options.store = options.store or settings.store
    with closing(StoreSession(resolve_store_path(options), settings)) as session:
        create_server(session, options.allow_write).run("stdio")
