"""Cache parse results by prompt, so that runs at several thresholds share the model's work."""

from copy import copy
from typing import Any, cast

from spice_ros.parser.context_selection import PromptContext
from spice_ros.parser.semantic_parser import ParseResult, SemanticParser
from spice_ros.pipeline.models import Models
from spice_ros.runtime.devices import Array, convert_to_numpy


def add_parse_cache(models: Models) -> Models:
    """Return a shallow copy of `models` whose parser decodes each distinct prompt once."""
    cached_models = copy(models)
    cached_models.parser = cast(SemanticParser, _CachingParser(models.parser))
    return cached_models


class _CachingParser:
    """A proxy for a `SemanticParser` that memoizes `parse_utterance`."""

    def __init__(self, parser: SemanticParser) -> None:
        self._parser = parser
        self._results: dict[object, ParseResult] = {}

    def __getattr__(self, name: str) -> Any:
        return getattr(self._parser, name)

    def parse_utterance(
        self, context: PromptContext, text: str, fusion_embeddings: "Array | None" = None
    ) -> ParseResult:
        fusion = b"" if fusion_embeddings is None else convert_to_numpy(fusion_embeddings).tobytes()
        key = (tuple(context.known), tuple(context.focus), tuple(context.node_ids), text, fusion)
        if key not in self._results:
            self._results[key] = self._parser.parse_utterance(context, text, fusion_embeddings)
        return self._results[key]
