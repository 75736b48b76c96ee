"""A pipeline whose parser returns given programs, for tests of the code around the model."""

from types import SimpleNamespace

from spice_ros.parser.notation import parse_program
from spice_ros.parser.semantic_parser import ParseResult
from spice_ros.pipeline import Pipeline
from spice_ros.settings import load_settings


def create_scripted_pipeline(programs, store=None, **settings):
    """`programs` maps a sentence to a program, or to the arguments of `ParseResult`."""

    def parse_utterance(context, text, fusion_embeddings=None):
        entry = programs.get(text, "")
        program, *probabilities = (entry, 1.0) if isinstance(entry, str) else entry
        return ParseResult(parse_program(program), *probabilities)

    parser = SimpleNamespace(
        parse_utterance=parse_utterance,
        fuse_features=lambda audio, image: None,
        vocabulary=SimpleNamespace(is_format_1=False),
    )
    return Pipeline(store, load_settings(**settings), SimpleNamespace(parser=parser))


def format_edges(graph):
    return {f"{graph[a].name} {predicate} {graph[b].name}" for a, predicate, b in graph.edges}
