"""`spice view`: display a graph and its transcripts in a browser."""

import argparse
from contextlib import ExitStack, suppress

from spice_ros.cli.graph import add_store_options, open_reader
from spice_ros.errors import SpiceError
from spice_ros.view.feeds import Feed, StoreFeed
from spice_ros.view.server import ViewerServer


def configure_parser(parser: argparse.ArgumentParser) -> None:
    add_store_options(parser)
    parser.add_argument(
        "--live",
        action="store_true",
        help="subscribe to a node's topics, and show the camera frame",
    )
    parser.add_argument("--port", type=int, default=8470, help="default: %(default)s; 0 for any")
    parser.set_defaults(run=run_viewer)


def run_viewer(options: argparse.Namespace) -> None:
    with suppress(KeyboardInterrupt), ExitStack() as stack:
        server = stack.enter_context(ViewerServer(_open_feed(options, stack), options.port))
        print(f"Open {server.url} in a browser. Ctrl-C stops.", flush=True)
        server.serve_forever()


def _open_feed(options: argparse.Namespace, stack: ExitStack) -> Feed:
    if not options.live:
        return StoreFeed(stack.enter_context(open_reader(options)))
    if options.store:
        raise SpiceError("--live and --store are mutually exclusive")
    try:
        from spice_ros.ros.nodes.viewer_node import subscribe_live_feed
    except ImportError as error:
        raise SpiceError(
            f"--live needs ROS and the built package ({error}): source install/setup.bash"
        ) from None
    return stack.enter_context(subscribe_live_feed(options.namespace))
