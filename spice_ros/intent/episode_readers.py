"""Episode file formats: native JSON Lines, ALFRED as JSON Lines, and ALFRED's `traj_data.json`."""

import gzip
import json
import zlib
from collections import defaultdict
from collections.abc import Iterator
from pathlib import Path
from typing import Any

from spice_ros.errors import SpiceError
from spice_ros.intent.episodes import Episode, TaskStep
from spice_ros.intent.semantic_frames import SemanticFrame, normalize_filler, parse_frame

_API_KEYS_BY_ROLE = {"object": "objectId", "receptacle": "receptacleObjectId"}


def read_episodes(path: Path) -> list[Episode]:
    """Read a JSON Lines file (optionally gzipped), a JSON file, or a tree of `traj_data.json`."""
    episodes = []
    for file_path in sorted(path.rglob("traj_data.json")) if path.is_dir() else [path]:
        for origin, text in _read_records(file_path):
            try:
                episodes.append(parse_episode(json.loads(text)))
            except KeyError as error:
                raise SpiceError(f"{origin}: the episode has no key {error}") from None
            except (SpiceError, ValueError, TypeError, AttributeError, RecursionError) as error:
                raise SpiceError(f"{origin}: invalid episode: {error}") from None
    if not episodes:
        raise SpiceError(f"{path} contains no {'traj_data.json' if path.is_dir() else 'episodes'}")
    return episodes


def _read_records(path: Path) -> Iterator[tuple[str, str]]:
    """Yield the position, for error messages, and the JSON text of each episode."""
    open_file = gzip.open if path.suffix == ".gz" else open
    try:
        with open_file(path, "rt", encoding="utf-8-sig") as file:
            if path.suffix == ".json":
                yield str(path), file.read()
            else:
                for line_number, line in enumerate(file, 1):
                    if line.strip():
                        yield f"{path}, line {line_number}", line
    except (UnicodeDecodeError, EOFError, gzip.BadGzipFile, zlib.error) as error:
        raise SpiceError(f"{path} is damaged or is not UTF-8 text: {error}") from None


def parse_episode(data: Any) -> Episode:
    """Convert one decoded record of any of the formats."""
    if not isinstance(data, dict):
        raise SpiceError(f"expected a JSON object, got {data!r:.80}")
    if "pddl_params" in data:
        data = _flatten_trajectory(data)
    if "task_type" in data:
        goal, objects = _parse_alfred_goal(data), data["scene_objects"]
    else:
        goal, objects = _parse_step(data), data.get("objects", ())
    if not goal.steps:
        raise SpiceError("the goal has no steps")
    return Episode(goal, tuple(sorted(set(map(normalize_filler, _parse_strings(objects))))))


def _parse_step(data: Any) -> TaskStep:
    if isinstance(data, str):
        return TaskStep(parse_frame(data))
    steps, utterances = data.get("steps", []), _parse_strings(data.get("said", ()))
    if not isinstance(steps, list):
        raise SpiceError('"steps" must be a list')
    return TaskStep(parse_frame(data["frame"]), utterances, tuple(map(_parse_step, steps)))


def _parse_strings(value: Any) -> tuple[str, ...]:
    strings = (value,) if isinstance(value, str) else tuple(value)
    if not all(isinstance(string, str) for string in strings):
        raise SpiceError(f"expected a string or a list of strings, got {value!r:.80}")
    return strings


def _parse_alfred_goal(data: dict[str, Any]) -> TaskStep:
    actions_by_step = defaultdict(list)
    for record in data["low"]:
        actions_by_step[record["high_idx"]].append(TaskStep(SemanticFrame.from_record(record)))
    steps = []
    for record in data["high"]:
        index, action = record["high_idx"], record["action"]
        if action != "NoOp" and actions_by_step[index]:
            roles = ("location",) if action == "GotoLocation" else ("object", "receptacle")
            fillers = dict(zip(roles, record["args"], strict=False))
            texts = [text for ann in data["anns"] for text in ann["high_descs"][index : index + 1]]
            frame = SemanticFrame.from_roles(action, fillers)
            steps.append(TaskStep(frame, _parse_strings(texts), tuple(actions_by_step[index])))
    targets = {
        key.removesuffix("_target"): value
        for key, value in data["params"].items()
        if key.endswith("_target") and value
    }
    utterances = _parse_strings([annotation["task_desc"] for annotation in data["anns"]])
    return TaskStep(SemanticFrame.from_roles(data["task_type"], targets), utterances, tuple(steps))


def _flatten_trajectory(trajectory: dict[str, Any]) -> dict[str, Any]:
    """Convert the contents of a `traj_data.json` to an ALFRED JSON Lines record."""
    plan, poses = trajectory["plan"], trajectory["scene"]["object_poses"]
    return {
        "task_type": trajectory["task_type"],
        "params": trajectory["pddl_params"],
        "scene_objects": [pose["objectName"].split("_")[0] for pose in poses],
        "high": [step | step["discrete_action"] for step in plan["high_pddl"]],
        "low": [_flatten_action(action) for action in plan["low_actions"]],
        "anns": trajectory.get("turk_annotations", {}).get("anns", []),
    }


def _flatten_action(action: dict[str, Any]) -> dict[str, Any]:
    record = {"high_idx": action["high_idx"], "action": action["discrete_action"]["action"]}
    for role, key in _API_KEYS_BY_ROLE.items():
        # An object id is `Type|x|y|z`, or for a part `Sink|x|y|z|SinkBasin` or `...|AppleSliced_2`.
        fields = action["api_action"].get(key, "").split("|")
        record[role] = fields[4 if len(fields) > 4 else 0].split("_")[0]
    return record
