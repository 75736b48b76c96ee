"""Arguments that several verbs share."""

import argparse
from collections.abc import Sequence
from pathlib import Path

from spice_ros.errors import SpiceError

MAX_SNR_DB = 100


def parse_positive_int(text: str) -> int:
    if not text.isdecimal() or int(text) < 1:
        raise argparse.ArgumentTypeError(f"expected a positive integer, got {text!r}")
    return int(text)


def add_noise_arguments(parser: argparse.ArgumentParser, default_snrs_db: Sequence[float]) -> None:
    snr_help = f"SNRs (default: {' '.join(f'{snr_db:g}' for snr_db in default_snrs_db)})"
    parser.add_argument("--noise", type=Path, metavar="DIRECTORY", help="noise recordings to add")
    parser.add_argument("--snr", type=float, nargs="+", metavar="DB", help=snr_help)


def get_snrs_db(options: argparse.Namespace, default_snrs_db: Sequence[float]) -> Sequence[float]:
    """Return the requested signal-to-noise ratios, which are empty without `--noise`."""
    if options.snr and not options.noise:
        raise SpiceError("--snr needs --noise DIRECTORY")
    if not all(abs(snr_db) <= MAX_SNR_DB for snr_db in options.snr or ()):
        raise SpiceError(f"--snr must be between -{MAX_SNR_DB} and {MAX_SNR_DB}, got {options.snr}")
    return (options.snr or default_snrs_db) if options.noise else ()
