"""The paper's ablations: which inputs the parser receives, and at which noise level."""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from typing import Literal

from spice_ros.datasets.dialogues import Turn


@dataclass(frozen=True)
class Condition:
    name: str = "base"
    image: Literal["matched", "mismatched", "none"] = "matched"
    use_audio: bool = True  # The audio features. The transcript is always used.
    use_context: bool = True
    use_gold_transcript: bool = False
    snr_db: float | None = None
    withhold_below: float | None = None  # None for the pipeline's setting.

    def __str__(self) -> str:
        snr = "" if self.snr_db is None else f", {self.snr_db:g} dB"
        threshold = "" if self.withhold_below is None else f", threshold {self.withhold_below:g}"
        return f"{self.name}{snr}{threshold}"


def select_conditions(
    turns: Sequence[Turn],
    include_ablations: bool,
    snrs_db: Sequence[float],
    thresholds: Sequence[float] = (),
) -> list[Condition]:
    """Return the conditions that can affect `turns`, for no noise, each SNR and each threshold."""
    image_count = len({turn.image for turn in turns if turn.image})
    has_audio = any(turn.audio for turn in turns)
    has_gold_transcript = any(turn.audio and turn.text for turn in turns)
    conditions = [Condition()]
    if include_ablations:
        applicability = {
            Condition("no image", image="none"): image_count > 0,
            Condition("wrong image", image="mismatched"): image_count > 1,
            Condition("no audio", use_audio=False): has_audio,
            Condition("transcript alone", "none", use_audio=False): has_audio and image_count > 0,
            Condition("no context", use_context=False): True,
            Condition("gold transcript", use_gold_transcript=True): has_gold_transcript,
        }
        conditions += [condition for condition, applies in applicability.items() if applies]
    levels = dict.fromkeys((None, *snrs_db)) if has_audio else [None]
    run_thresholds: list[float | None] = list(dict.fromkeys(thresholds))
    return [
        replace(condition, snr_db=level, withhold_below=threshold)
        for level in levels
        for condition in conditions
        for threshold in run_thresholds or [None]
    ]
