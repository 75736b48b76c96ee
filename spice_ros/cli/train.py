"""`spice train`"""

import argparse
from pathlib import Path


def configure_parser(parser: argparse.ArgumentParser) -> None:
    parser.add_argument(
        "--data",
        type=Path,
        nargs="+",
        action="extend",
        required=True,
        help="dialogue files, and directories of the public datasets (see docs/data.md)",
    )
    parser.add_argument(
        "--config",
        help="a recipe file, or default, finetune, onboard or paper "
        "(default: `default` if --data has a directory, else `finetune`)",
    )
    parser.add_argument("--output", type=Path, default=Path("runs/parser"), help="(%(default)s)")
    parser.add_argument("--checkpoint", help="initial checkpoint (`finetune`: the bundled one)")
    parser.add_argument("--validation", type=Path, nargs="+", default=[], help="dialogue files")
    parser.add_argument("--resume", action="store_true", help="resume the run in --output")
    parser.add_argument("--device", default="auto", choices=("auto", "cpu", "cuda"))
    parser.set_defaults(run=run_training)


def run_training(options: argparse.Namespace) -> None:
    from spice_ros.parser.checkpoint import Checkpoint
    from spice_ros.training.recipe import read_recipe
    from spice_ros.training.trainer import train_parser

    default_recipe = "default" if any(path.is_dir() for path in options.data) else "finetune"
    checkpoint = train_parser(
        read_recipe(options.config or default_recipe),
        options.data,
        options.output,
        initial=Checkpoint.open(options.checkpoint) if options.checkpoint else None,
        validation_paths=options.validation,
        resume=options.resume,
        device=options.device,
    )
    print(f"The checkpoint is in {checkpoint.directory}")
