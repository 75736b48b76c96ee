"""Episodes whose utterances are templates, and the labelled sentences that are sampled from them.

In a template, `(a|b|)` is a choice, `<name>` is a random entry of `phrases[name]`, and
`[role words]` marks the words that fill a role. `_` stands for any word that no template has.
"""

import random
import re
from dataclasses import dataclass
from pathlib import Path
from typing import NamedTuple

import yaml

from spice_ros.errors import SpiceError
from spice_ros.intent.episode_readers import parse_episode
from spice_ros.intent.episodes import Episode

WORD_PATTERN = re.compile(r"'s\b|[^\W_]+(?:(?:-|'(?!s\b))[^\W_]+)*|,|\b_\b")
UNKNOWN_WORD = "_"
_MAX_EXPANSION_DEPTH, _MAX_EXPANSION_CHARACTERS = 30, 10_000


class LabelledSentence(NamedTuple):
    words: list[str]
    spans: tuple[tuple[int, int], ...]  # Start and end word indices, in order.
    roles: tuple[str, ...]  # The role of each span.


@dataclass(frozen=True)
class RequestTemplates:
    """The contents of a YAML file of requests.

    Attributes:
        episodes: The utterances of each goal are templates.
        non_requests: Templates of utterances that request nothing.
        phrases: Lists of templates by name. `before` and `after` surround every template.
        function_words: Words that are not masked inside a role's phrase.
    """

    episodes: list[Episode]
    non_requests: list[str]
    phrases: dict[str, list[str]]
    function_words: list[str]

    def sample_sentence(self, template: str, rng: random.Random) -> LabelledSentence:
        """Expand `template` at random, between a `before` and an `after` phrase."""
        text = f"<before> {template} <after>"
        for _ in range(_MAX_EXPANSION_DEPTH):
            text = re.sub(r"\(([^()]*)\)", lambda match: rng.choice(match[1].split("|")), text)
            text = re.sub(r"<(\w+)>", lambda match: rng.choice(self.phrases[match[1]]), text)
            if not re.search("[()<>|]", text):
                return _parse_roles(text.lower())
            if len(text) > _MAX_EXPANSION_CHARACTERS:
                break
        raise SpiceError(f"the template {template!r} is recursive or has unbalanced brackets")


def read_templates(path: Path) -> RequestTemplates:
    """Read a YAML file with the keys of `RequestTemplates`. Only `episodes` is required."""
    try:
        data = yaml.load(path.read_text("utf-8-sig"), yaml.BaseLoader)  # "on" and "no" stay text.
        templates = RequestTemplates(
            [parse_episode(record) for record in data["episodes"]],
            data.get("non_requests", []),
            {"before": [""], "after": [""], **data.get("phrases", {})},
            data.get("function_words", "").split(),
        )
        lists = [templates.non_requests, *templates.phrases.values()]
        if not all(isinstance(entries, list) for entries in lists):
            raise SpiceError("non_requests and each entry of phrases must be lists")
        utterances = [text for episode in templates.episodes for text in episode.goal.utterances]
        if not utterances:
            raise SpiceError("no episode's goal has `said`")
        text = " ".join(entry for entries in (utterances, *lists) for entry in entries)
        for name in re.findall(r"<(\w+)>", text):
            if not templates.phrases.get(name):
                raise SpiceError(f"<{name}> has no entries in phrases")
    except KeyError as error:
        raise SpiceError(f"{path}: the key {error} is missing") from None
    except (SpiceError, yaml.YAMLError, ValueError, TypeError, AttributeError) as error:
        raise SpiceError(f"{path} is not a valid YAML file of requests: {error}") from None
    return templates


def _parse_roles(text: str) -> LabelledSentence:
    words: list[str] = []
    spans, roles = [], []
    for role, phrase, other_text in re.findall(r"\[(\w+) ([^]]*)]|([^[]+)", text):
        start = len(words)
        words += WORD_PATTERN.findall(phrase or other_text)
        if role and len(words) > start:
            spans.append((start, len(words)))
            roles.append(role)
    return LabelledSentence(words, tuple(spans), tuple(roles))
