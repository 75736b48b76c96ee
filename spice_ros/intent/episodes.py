"""Annotated episodes: trees of a goal, steps and actions, with utterances that describe them."""

from collections.abc import Iterable, Iterator
from typing import NamedTuple

from spice_ros.intent.semantic_frames import SemanticFrame


class TaskStep(NamedTuple):
    """A goal or a step, or an observed action if `steps` is empty."""

    frame: SemanticFrame
    utterances: tuple[str, ...] = ()
    steps: tuple["TaskStep", ...] = ()

    def iter_subtree(self) -> Iterator["TaskStep"]:
        """Yield this step and its descendants in preorder."""
        yield self
        for step in self.steps:
            yield from step.iter_subtree()


class Episode(NamedTuple):
    goal: TaskStep
    objects: tuple[str, ...] = ()  # Normalized names of the objects in the room.


class AnnotatedStep(NamedTuple):
    """A goal or step that has utterances, with its context at the time that it starts."""

    utterances: tuple[str, ...]
    path: tuple[SemanticFrame, ...]  # The frames from the goal down to the next action.
    frame: SemanticFrame  # The element of `path` that the utterances describe.
    objects: tuple[str, ...]
    previous_actions: tuple[SemanticFrame, ...]


def collect_annotated_steps(episode: Episode) -> list[AnnotatedStep]:
    """Return the steps that have utterances, in chronological order."""
    annotated_steps: list[AnnotatedStep] = []
    actions: list[SemanticFrame] = []

    def visit_step(step: TaskStep, ancestors: tuple[SemanticFrame, ...]) -> None:
        if step.utterances:
            path, descendant = (*ancestors, step.frame), step
            while descendant.steps:
                descendant = descendant.steps[0]
                path += (descendant.frame,)
            annotated_steps.append(
                AnnotatedStep(step.utterances, path, step.frame, episode.objects, tuple(actions))
            )
        for child in step.steps:
            visit_step(child, (*ancestors, step.frame))
        if not step.steps:
            actions.append(step.frame)

    visit_step(episode.goal, ())
    return annotated_steps


def collect_target_frames(episodes: Iterable[Episode]) -> list[SemanticFrame]:
    """Return the distinct frames of all goals and steps, and of actions that have utterances."""
    steps = (step for episode in episodes for step in episode.goal.iter_subtree())
    return sorted({step.frame for step in steps if step.steps or step.utterances})
