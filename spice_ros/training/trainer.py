"""The training loop, on Hugging Face Accelerate, for one CPU or many GPUs and machines."""

import hashlib
import math
from collections.abc import Sequence
from pathlib import Path

import torch
from accelerate import Accelerator, DistributedDataParallelKwargs
from tqdm import tqdm

from spice_ros.errors import SpiceError
from spice_ros.parser.checkpoint import CONFIG_FILE, WEIGHTS_FILE, Checkpoint
from spice_ros.parser.decoding.speculative_draft import DraftLexicon
from spice_ros.parser.prompt import Vocabulary
from spice_ros.runtime.conversion_cache import get_cache_directory
from spice_ros.runtime.devices import select_dtype, select_torch_device
from spice_ros.training.corpus import read_corpus
from spice_ros.training.curriculum import Curriculum
from spice_ros.training.feature_cache import FeatureCache
from spice_ros.training.model import TrainableParser
from spice_ros.training.recipe import Recipe, Stage
from spice_ros.training.sequence_packing import Batch, Row, collate_rows, pack_examples
from spice_ros.training.trainer_state import STATE_FORMAT_VERSION, TrainerState

_PRECISIONS = {torch.bfloat16: "bf16", torch.float16: "fp16", torch.float32: "no"}


def train_parser(
    recipe: Recipe,
    data_paths: Sequence[Path],
    output_directory: Path,
    initial: Checkpoint | None = None,
    validation_paths: Sequence[Path] = (),
    resume: bool = False,
    device: str = "auto",
) -> Checkpoint:
    """Run `recipe` and write a checkpoint to `output_directory`.

    A recipe with no architecture fine-tunes `initial`, which defaults to the bundled checkpoint.
    """
    if (output_directory / CONFIG_FILE).exists() and not resume:
        raise SpiceError(f"{output_directory} has a checkpoint; use another --output, or --resume")
    if recipe.architecture is None:
        initial = initial or Checkpoint.open()
    elif initial and initial.architecture.model_dump() != recipe.architecture.model_dump():
        raise SpiceError(f"the recipe's `architecture` differs from that of {initial.directory}")
    # The weights that the run continues from determine the base models' revisions.
    has_weights = (output_directory / WEIGHTS_FILE).exists()
    if previous := Checkpoint.open(output_directory) if has_weights else initial:
        architecture = recipe.architecture or (initial or previous).architecture
        pinned = architecture.model_copy(update={"revisions": previous.architecture.revisions})
        recipe = recipe.model_copy(update={"architecture": pinned})
    corpus = read_corpus(recipe, data_paths, validation_paths)
    vocabulary = Vocabulary(recipe.get_architecture().resolve_language_model())
    cache = FeatureCache(recipe, corpus.noise_mixer, get_cache_directory() / "percepts", device)
    output_directory.mkdir(parents=True, exist_ok=True)
    lexicon = corpus.build_draft_lexicon() | (initial.load_draft_lexicon() if initial else {})
    torch_device = select_torch_device(device)
    trainer = Trainer(recipe, initial, vocabulary, lexicon, output_directory, torch_device)
    trainer.run_stages(Curriculum(corpus, vocabulary, cache), resume)
    return Checkpoint(output_directory, recipe.get_architecture())


class Trainer:
    def __init__(
        self,
        recipe: Recipe,
        initial: Checkpoint | None,
        vocabulary: Vocabulary,
        lexicon: DraftLexicon,
        output_directory: Path,
        device: torch.device,
    ) -> None:
        self.recipe, self.architecture = recipe, recipe.get_architecture()
        self.vocabulary, self.lexicon, self.output_directory = vocabulary, lexicon, output_directory
        dtype, self.state = select_dtype(device), TrainerState()
        self.accelerator = Accelerator(
            cpu=device.type == "cpu",
            mixed_precision=_PRECISIONS[dtype],
            # A text-only batch does not use the fusion module.
            kwargs_handlers=[DistributedDataParallelKwargs(find_unused_parameters=True)],
        )
        torch.manual_seed(recipe.seed)
        device = self.accelerator.device
        self.model = TrainableParser(recipe, initial, vocabulary.output_token_ids, dtype, device)
        self.parameters = [p for p in self.model.to(device).train().parameters() if p.requires_grad]
        optimizer = torch.optim.AdamW(self.parameters, betas=(0.9, 0.98), fused=True)
        self.wrapped_model, self.optimizer = self.accelerator.prepare(self.model, optimizer)

    def run_stages(self, curriculum: Curriculum, resume: bool) -> None:
        recipe, fusion = self.recipe, self.architecture.fusion
        if resume:
            self.state = TrainerState.load_state(self.output_directory, self.model, self.optimizer)
        for index, stage in list(enumerate(recipe.stages))[self.state.stage :]:
            with self.accelerator.main_process_first():  # It fills the feature cache.
                train = curriculum.build_stage_examples(stage, recipe.seed, recipe.stages[:index])
                validation = curriculum.build_validation_examples()
            if not train:
                raise SpiceError(
                    f"stage {stage.name!r} has no examples with `epochs` {stage.epochs}; increase "
                    "them, add --data, or set `speech.utterances` for the source `spoken`"
                )
            rows = pack_examples(train, recipe.row_tokens, fusion)
            self._run_stage(stage, rows, pack_examples(validation, recipe.row_tokens, fusion))
        self.accelerator.end_training()

    def run_step(self, rows: list[Row], learning_rate: float) -> dict[str, float]:
        for group in self.optimizer.param_groups:
            group["lr"] = learning_rate
        losses = self.wrapped_model(self._collate_rows(rows))
        self.accelerator.backward(losses.pop("total"))
        self.accelerator.clip_grad_norm_(self.parameters, 1.0)
        self.optimizer.step()
        self.optimizer.zero_grad()
        return {name: loss.item() for name, loss in losses.items()}

    def _run_stage(self, stage: Stage, rows: list[Row], validation_rows: list[Row]) -> None:
        state, batch_size = self.state, self.recipe.rows
        global_batch_size = batch_size * self.accelerator.num_processes
        step_count = math.ceil(len(rows) / global_batch_size)
        self._check_fingerprint(stage, rows)
        if state.step == 0 and stage.keep < 1:
            state.origin = [weight.detach().to("cpu", copy=True) for weight in self.parameters]
        quiet = not self.accelerator.is_main_process
        with tqdm(desc=stage.name, total=step_count, initial=state.step, disable=quiet) as bar:
            for step in range(state.step, step_count):
                offset = step * global_batch_size + self.accelerator.process_index * batch_size
                batch = [rows[index % len(rows)] for index in range(offset, offset + batch_size)]
                losses = self.run_step(batch, stage.compute_learning_rate(step, step_count))
                state.step, state.steps_done = step + 1, state.steps_done + 1
                state.log += [(state.steps_done, *loss) for loss in losses.items()]
                bar.set_postfix(losses, refresh=False)
                bar.update()
                if state.step < step_count and state.step % self.recipe.save_every_steps == 0:
                    self._save_run(validation_rows)
        if stage.keep < 1:
            for weight, start_weight in zip(self.parameters, state.origin, strict=True):
                weight.detach().lerp_(start_weight.to(weight.device), 1 - stage.keep)
        state.stage, state.step, state.origin = state.stage + 1, 0, []
        self._save_run(validation_rows)

    def _collate_rows(self, rows: list[Row]) -> Batch:
        fusion, bos = self.architecture.fusion, self.vocabulary.bos_token_id
        return collate_rows(rows, self.recipe.row_tokens, fusion, bos, self.accelerator.device)

    def _check_fingerprint(self, stage: Stage, rows: list[Row]) -> None:
        """Record a hash of the stage's inputs. Raise if a resumed stage has a different one."""
        settings = self.recipe.model_dump_json(exclude={"stages", "save_every_steps", "compile"})
        settings += stage.model_dump_json()
        tokens = [(example.prompt, example.target) for row in rows for example in row]
        inputs = (STATE_FORMAT_VERSION, settings, self.accelerator.num_processes, tokens)
        fingerprint = hashlib.sha256(repr(inputs).encode()).hexdigest()
        if self.state.step and fingerprint != self.state.fingerprint:
            raise SpiceError(
                f"cannot resume stage {stage.name!r}: its settings, its data or the number of "
                "processes have changed"
            )
        self.state.fingerprint = fingerprint

    def _save_run(self, validation_rows: list[Row]) -> None:
        """Log the validation loss, and write the trainer state and the checkpoint."""
        if self.accelerator.is_main_process:
            size, directory = self.recipe.rows, self.output_directory
            batches = (validation_rows[i : i + size] for i in range(0, len(validation_rows), size))
            with torch.no_grad(), torch.compiler.set_stance("force_eager"):
                losses = [self.model(self._collate_rows(b))["program"].item() for b in batches]
            if losses:
                mean_loss = sum(losses) / len(losses)
                self.state.log.append((self.state.steps_done, "validation", mean_loss))
                tqdm.write(f"step {self.state.steps_done}: validation loss {mean_loss:.4f}")
            self.state.save_state(directory, self.model, self.optimizer)
            weights = self.model.export_weights()
            Checkpoint.save(directory, self.architecture, self.lexicon, **weights)
        self.accelerator.wait_for_everyone()
