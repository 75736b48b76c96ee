"""`spice graph`: inspect, edit and export a store."""

import json
import logging
import os
import sys
from argparse import ArgumentParser, Namespace
from collections.abc import Callable
from contextlib import nullcontext
from pathlib import Path

from spice_ros.cli.parse import add_settings_options, load_settings_from_options
from spice_ros.errors import SpiceError
from spice_ros.graph import export, mend, reading
from spice_ros.graph.edit_socket import send_edit
from spice_ros.graph.edits import EditResult, parse_edit
from spice_ros.graph.formatting import (
    escape_unprintable,
    format_graph,
    format_query_result,
    format_update,
)
from spice_ros.graph.query import DEFAULT_LIMIT, query
from spice_ros.graph.scene_graph import SceneGraph
from spice_ros.graph.store import Store, StoreBusyError, get_default_store_path
from spice_ros.runtime.file_io import replace_atomically


def add_store_options(parser: ArgumentParser) -> None:
    parser.add_argument("--store", type=Path, help=f"default: {get_default_store_path()}")
    parser.add_argument("--namespace", default="", help="selects that node's default store")


def resolve_store_path(options: Namespace) -> Path:
    return Path(options.store or get_default_store_path(options.namespace or "")).expanduser()


def open_reader(options: Namespace) -> Store:
    return Store(resolve_store_path(options), read_only=True)


def configure_parser(parser: ArgumentParser) -> None:
    actions = parser.add_subparsers(metavar="ACTION", dest="action", required=True)

    def add_action(name: str, run: Callable[[Namespace], None], summary: str) -> ArgumentParser:
        # For "ask", `add_settings_options` redefines --namespace.
        subparser = actions.add_parser(
            name, help=summary, description=summary, conflict_handler="resolve"
        )
        add_store_options(subparser)
        subparser.add_argument("--json", action="store_true", help="print JSON")
        subparser.set_defaults(run=run)
        return subparser

    command = add_action("show", _run_show, "print the graph")
    command.add_argument("revision", nargs="?", type=int, help="an earlier revision to print")
    command.add_argument("--revision", type=int, dest="revision_flag", metavar="N", help="the same")

    command = add_action("query", _run_query, "find nodes, their positions and provenance")
    command.add_argument("words", nargs="*", help='such as "red things on the table"')
    command.add_argument("--name", default="")
    command.add_argument("--attribute", action="append", default=[], help="may be repeated")
    command.add_argument("--predicate", default="", help="a required relation, such as on")
    command.add_argument("--target", default="", help="the target of that relation")
    command.add_argument("--limit", type=int, default=DEFAULT_LIMIT, help="default: %(default)s")

    command = add_action("ask", _run_ask, "answer a question; loads the parser")
    command.add_argument("words", nargs="+", help='such as "where are the gloves?"')
    add_settings_options(command)

    command = add_action("history", _run_history, "list transcripts and operations")
    command.add_argument("--last", type=int, metavar="N", help="only the last N updates")

    add_action("undo", _run_edit, "revert the last utterance or edit")

    command = add_action("revert", _run_revert, "take back any one revision")
    command.add_argument("revision", type=int, help="as history lists it")

    command = add_action("merge", _run_merge, "merge a duplicate node into another")
    command.add_argument("keep_id", type=int, help="the node that remains")
    command.add_argument("duplicate_id", type=int, help="its name becomes an alias")

    command = add_action("lock", _run_lock, "bar speech and the detector from changing a node")
    command.add_argument("node_id", type=int)
    command.add_argument("--unlock", action="store_const", const="unlock", dest="action")
    command.set_defaults(action="lock")

    command = add_action("alias", _run_alias, "add another name for a node")
    command.add_argument("node_id", type=int)
    command.add_argument("words", nargs="+", help='such as "crash cart"')
    command.add_argument("--remove", action="store_const", const="unalias", dest="action")
    command.set_defaults(action="alias")

    command = add_action("apply", _run_apply, "apply operations atomically")
    group = command.add_mutually_exclusive_group(required=True)
    group.add_argument("operations", nargs="*", default=[], help="""'#ADD_ATTR(1, "red")'""")
    group.add_argument("--file", type=Path, help="read the operations from a file")

    add_action("clear", _run_edit, "empty the graph and keep its history")

    command = add_action("import", _run_import, "add a graph, such as a building's rooms")
    command.add_argument("file", type=Path, help="JSON or GraphML, as export writes them")

    command = add_action("erase", _run_erase, "permanently delete a transcript and its facts")
    group = command.add_mutually_exclusive_group(required=True)
    group.add_argument("revision", nargs="?", type=int, help="as history lists it")
    group.add_argument("--all", action="store_true", help="the whole graph and history")

    command = add_action("backup", _run_backup, "copy the store, also while the node runs")
    command.add_argument("file", type=Path, help="a new file")
    command.add_argument(
        "--from-node", action="store_true", help="save the running node's graph, not the file's"
    )

    command = add_action("export", _run_export, "write the graph as data or as an image")
    command.add_argument("file", type=Path, help=f"ends in {', '.join(export.ENCODERS)}")
    command.add_argument("--revision", type=int, metavar="N", help="an earlier revision")


def _run_show(options: Namespace) -> None:
    requested = options.revision_flag if options.revision is None else options.revision
    revision, graph = _read_graph(options, requested)
    if options.json:
        print(json.dumps({"revision": revision, **graph.to_json()}))
    else:
        print(format_graph(graph))


def _run_query(options: Namespace) -> None:
    with open_reader(options) as store:
        result = query(
            store,
            " ".join(options.words),
            name=options.name,
            attributes=options.attribute,
            predicate=options.predicate,
            target=options.target,
            limit=options.limit,
        )
    print(json.dumps(result.to_json()) if options.json else format_query_result(result))


def _run_ask(options: Namespace) -> None:
    with open_reader(options) as store:
        from spice_ros.pipeline import Pipeline  # Imported lazily, as it loads the models.

        answer = Pipeline(store, load_settings_from_options(options)).ask(" ".join(options.words))
    print(json.dumps(answer.to_json()) if options.json else escape_unprintable(answer.text))


def _run_history(options: Namespace) -> None:
    if options.last is not None and options.last < 1:
        raise SpiceError(f"--last must be at least 1, not {options.last}")
    with open_reader(options) as store:
        updates = store.history(last=options.last and min(options.last, store.revision))
    for update in updates:
        text = format_update(update, in_history=True)
        print(json.dumps(update.to_json()) if options.json else text)


def _run_apply(options: Namespace) -> None:
    text = reading.read_text(options.file) if options.file else " ".join(options.operations)
    _run_edit(options, text)


def _run_import(options: Namespace) -> None:
    _run_edit(options, reading.read_text(options.file))


def _run_erase(options: Namespace) -> None:
    _run_edit(options, "all" if options.all else str(options.revision))


def _run_revert(options: Namespace) -> None:
    _run_edit(options, str(options.revision))


def _run_merge(options: Namespace) -> None:
    _run_edit(options, f"{options.keep_id} {options.duplicate_id}")


def _run_lock(options: Namespace) -> None:
    _run_edit(options, str(options.node_id))


def _run_alias(options: Namespace) -> None:
    _run_edit(options, " ".join([str(options.node_id), *options.words]))


def _run_backup(options: Namespace) -> None:
    if options.from_node:
        path, target = resolve_store_path(options), options.file.expanduser().absolute()
        try:
            return _report_file(options, send_edit(path, "backup", str(target)).update.revision)
        except StoreBusyError:
            raise SpiceError(f"--from-node needs an active node on the store {path}") from None
    with open_reader(options) as store:
        _report_file(options, mend.backup(store, options.file))


def _run_export(options: Namespace) -> None:
    if not (encode := export.ENCODERS.get(options.file.suffix.lower())):
        raise SpiceError(f"{options.file} must end in one of {', '.join(export.ENCODERS)}")
    revision, graph = _read_graph(options, options.revision)
    if options.file.exists() and options.file.samefile(resolve_store_path(options)):
        raise SpiceError(f"{options.file} is the store itself; choose another file")
    content = encode(graph)
    try:
        with replace_atomically(Path(os.path.realpath(options.file))) as temporary_path:
            temporary_path.touch(mode=0o600)
            temporary_path.write_bytes(content)
    except OSError as error:
        raise SpiceError(f"cannot write {options.file}: {error.strerror or error}") from None
    _report_file(options, revision)


def _read_graph(options: Namespace, revision: int | None) -> tuple[int, SceneGraph]:
    with open_reader(options) as store:
        if revision is None:
            return store.revision, store.graph
        return revision, store.graph_at(revision)


def _run_edit(options: Namespace, argument: str = "") -> None:
    """Commit `options.action` to the store, through its writer if another process has it open."""
    with reading.prefix_errors(options.file) if options.action == "import" else nullcontext():
        edit = parse_edit(options.action, argument, _print_warning)
    path = resolve_store_path(options)
    if options.action not in ("apply", "import") and not path.exists():
        raise SpiceError(f"there is no store at {path}")
    # The store's warning about a failed VACUUM would duplicate the error below on stderr.
    logging.getLogger(Store.__module__).addHandler(logging.NullHandler())
    try:
        store = Store(path)
    except StoreBusyError:
        result = send_edit(path, options.action, argument)
    else:
        with store:
            result = EditResult(edit(store), store.vacuum_error)
    print(json.dumps(result.update.to_json()) if options.json else format_update(result.update))
    if result.vacuum_error:
        raise SpiceError(
            f"erased data is still in {path}, because rewriting the file failed "
            f"({result.vacuum_error}); it is retried at the next write or start"
        )


def _print_warning(message: str) -> None:
    print(f"spice: warning: {message}", file=sys.stderr)


def _report_file(options: Namespace, revision: int) -> None:
    report = {"revision": revision, "file": str(options.file)}
    print(json.dumps(report) if options.json else f"wrote revision {revision} to {options.file}")
