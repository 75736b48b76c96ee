"""The files of a run besides the checkpoint: the state for `--resume`, and the loss curves."""

from dataclasses import dataclass, field
from pathlib import Path

import torch

from spice_ros.errors import SpiceError
from spice_ros.runtime.file_io import replace_atomically

# Increment it when the stored fields, the parameter names or the fingerprint's inputs change.
STATE_FORMAT_VERSION = 1
STATE_FILE, LOSS_TABLE_FILE, LOSS_PLOT_FILE = "state.pt", "losses.csv", "losses.png"


@dataclass
class TrainerState:
    """The progress of a run. The field names are keys in `state.pt`."""

    stage: int = 0
    step: int = 0  # Within the stage.
    fingerprint: str = ""  # A hash of the stage's settings and examples.
    log: list[tuple[int, str, float]] = field(default_factory=list)  # Step, loss name, value.
    steps_done: int = 0
    origin: list[torch.Tensor] = field(default_factory=list)  # Stage's start weights if `keep` < 1.

    @classmethod
    def load_state(
        cls, directory: Path, model: torch.nn.Module, optimizer: torch.optim.Optimizer
    ) -> "TrainerState":
        """Restore `model` and `optimizer`. Every trainable parameter must be in the file."""
        if not (path := directory / STATE_FILE).is_file():
            raise SpiceError(f"there is no run to resume in {directory}")
        state = torch.load(path, map_location="cpu", weights_only=True)
        if (version := state.get("format_version", 0)) != STATE_FORMAT_VERSION:
            raise SpiceError(
                f"cannot resume: {path} has format {version}, expected {STATE_FORMAT_VERSION}; "
                f"start a new run with --checkpoint {directory}"
            )
        stored, expected = (
            {(name, tuple(tensor.shape)) for name, tensor in parameters.items()}
            for parameters in (state["model"], _get_trainable_parameters(model))
        )
        if differences := sorted(expected - stored) or sorted(stored - expected):
            raise SpiceError(
                f"cannot resume: the trainable weights in {path} do not match the recipe's "
                f"`architecture`; the first missing or unexpected tensor is {differences[0]}"
            )
        model.load_state_dict(state["model"], strict=False)  # Frozen weights are not stored.
        optimizer.load_state_dict(state["optimizer"])
        return cls(**state["progress"])

    def save_state(
        self, directory: Path, model: torch.nn.Module, optimizer: torch.optim.Optimizer
    ) -> None:
        state = {"format_version": STATE_FORMAT_VERSION, "progress": vars(self)}
        state |= {"model": _get_trainable_parameters(model), "optimizer": optimizer.state_dict()}
        with replace_atomically(directory / STATE_FILE) as temporary_path:
            torch.save(state, temporary_path)
        rows = "".join(f"{step},{name},{value:.5f}\n" for step, name, value in self.log)
        (directory / LOSS_TABLE_FILE).write_text(f"step,loss,value\n{rows}", encoding="utf-8")
        self._plot_losses(directory / LOSS_PLOT_FILE)

    def _plot_losses(self, path: Path) -> None:
        from matplotlib.figure import Figure

        figure = Figure(figsize=(8, 4.5), layout="constrained")
        axes = figure.subplots()
        for label in dict.fromkeys(name for _, name, _ in self.log):
            points = [(step, value) for step, name, value in self.log if name == label]
            style = "o-" if label == "validation" else "-"
            axes.plot(*zip(*points, strict=True), style, label=label, linewidth=0.7, markersize=3)
        axes.set(xlabel="step", ylabel="loss", yscale="log")
        axes.legend()
        figure.savefig(path)


def _get_trainable_parameters(model: torch.nn.Module) -> dict[str, torch.Tensor]:
    return {name: value for name, value in model.named_parameters() if value.requires_grad}
