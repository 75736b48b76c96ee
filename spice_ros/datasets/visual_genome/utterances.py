"""Generate the utterance of a context pair with a chat model, and filter the reply."""

import re
from collections.abc import Sequence
from typing import Any, NamedTuple

from lemminflect import getAllLemmas, getInflection

from spice_ros.datasets.visual_genome import terms
from spice_ros.errors import SpiceError
from spice_ros.graph.morphology import is_plural
from spice_ros.graph.scene_graph import SceneGraph
from spice_ros.runtime.model_cache import resolve_model_directory

MAX_NEW_TOKENS = 64
_SYSTEM_PROMPT = (
    "You are a tour guide. Rewrite the notes as natural speech, in one or two short sentences. "
    "Keep every fact and its words. Add no other thing, colour or place."
)
_FEW_SHOT_EXAMPLES = {
    "a bench: green. a dog under the tree": "There's a green bench, and a dog is under the tree.",
    "the wall: tall": "The wall is tall.",
    "the young girl holding a kite. a fence": (
        "The young girl is holding a kite, and you can also see a fence."
    ),
    "clouds: white. the bus: parked": "There are white clouds, and the bus is parked.",
    "a lamp on a shelf": "A lamp is on a shelf.",
}
# Words that reveal that the prompt came from a graph diff: "there now is a" for "there is a".
_ARTIFACT_WORDS = ("now", "new", "newly", "currently", "additionally", "additional", "added")


class UtterancePrompt(NamedTuple):
    text: str
    required_terms: tuple[str, ...]


def build_prompt(context: SceneGraph, after: SceneGraph) -> UtterancePrompt:
    """List the facts that `after` adds. A node of `context` gets "the" and its first attribute."""
    introduced_ids: set[int] = set()
    required_terms: list[str] = []

    def format_node(node_id: int) -> str:
        name = after[node_id].name
        required_terms.append(name)
        if node_id in context:
            return " ".join(("the", *context[node_id].attributes[:1], name))
        if node_id in introduced_ids:
            return f"the {name}"
        introduced_ids.add(node_id)
        return name if is_plural(name) else f"{'an' if name[0] in 'aeiou' else 'a'} {name}"

    lines = []
    for source, predicate, target in after.edges:
        if not context.has_edge(source, predicate, target):
            lines.append(f"{format_node(source)} {_inflect_verb(predicate)} {format_node(target)}")
            required_terms.append(predicate)
    for node in after.nodes:
        old_attributes = context[node.id].attributes if node.id in context else ()
        if new_attributes := [term for term in node.attributes if term not in old_attributes]:
            lines.append(f"{format_node(node.id)}: {', '.join(new_attributes)}")
            required_terms += new_attributes
        elif node.id not in context and node.id not in introduced_ids:
            lines.append(format_node(node.id))
    return UtterancePrompt(". ".join(lines), tuple(required_terms))


def filter_reply(reply: str, prompt: UtterancePrompt) -> str:
    """Return the first line without `_ARTIFACT_WORDS`; "" if it is truncated or omits a term."""
    required_words = {word for term in prompt.required_terms for word in _tokenize(term)}
    artifacts = "|".join(word for word in _ARTIFACT_WORDS if word not in required_words)
    text = reply.strip().partition("\n")[0].strip('" ')
    text = re.sub(rf"(?i),? ?\b(?:{artifacts})\b,?", "", text).strip()
    reply_forms = {form for word in _tokenize(text) for form in _get_word_forms(word)}
    has_all_terms = all(_get_word_forms(word) & reply_forms for word in required_words)
    return text[0].upper() + text[1:] if has_all_terms and text.endswith((".", "!")) else ""


class UtteranceGenerator:
    """Wraps any causal language model that has a chat template."""

    def __init__(self, model: str, device: str = "auto") -> None:
        from transformers import AutoModelForCausalLM, AutoTokenizer
        from transformers.utils import logging

        from spice_ros.runtime.devices import select_dtype, select_torch_device

        logging.disable_progress_bar()
        path, target = resolve_model_directory(model), select_torch_device(device)
        self._tokenizer: Any = AutoTokenizer.from_pretrained(path, padding_side="left")
        if not self._tokenizer.chat_template:
            raise SpiceError(f"--model {model} has no chat template; use an instruct model")
        self._tokenizer.pad_token = self._tokenizer.pad_token or self._tokenizer.eos_token
        causal_lm: Any = AutoModelForCausalLM.from_pretrained(path, dtype=select_dtype(target))
        self._model = causal_lm.to(target)

    def generate_replies(self, prompts: Sequence[UtterancePrompt]) -> list[str]:
        messages = [{"role": "system", "content": _SYSTEM_PROMPT}]
        for text, reply in _FEW_SHOT_EXAMPLES.items():
            messages += [{"role": "user", "content": text}, {"role": "assistant", "content": reply}]
        inputs = self._tokenizer.apply_chat_template(
            [[*messages, {"role": "user", "content": prompt.text}] for prompt in prompts],
            add_generation_prompt=True,
            padding=True,
            return_dict=True,
            return_tensors="pt",
        ).to(self._model.device)
        output_ids = self._model.generate(**inputs, max_new_tokens=MAX_NEW_TOKENS, do_sample=False)
        reply_ids = output_ids[:, inputs["input_ids"].shape[1] :]
        return list(self._tokenizer.batch_decode(reply_ids, skip_special_tokens=True))


def _inflect_verb(predicate: str) -> str:
    """Inflect the verb of `predicate`, if it has one: "sit on" gives "sitting on"."""
    verb, *rest = predicate.split()
    if verb == "have":
        return "has"
    return " ".join((getInflection(verb, "VBG")[0], *rest)) if terms.is_verb(verb) else predicate


def _tokenize(text: str) -> list[str]:
    return re.findall(r"[a-z0-9]+", text.lower())


def _get_word_forms(word: str) -> set[str]:
    lemmas = (lemma for group in getAllLemmas(word).values() for lemma in group)
    return {word, word.removesuffix("s"), terms.CANONICAL_SPELLINGS.get(word, word), *lemmas}
