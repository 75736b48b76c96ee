"""The semantic parser: context selection, prompting, GMADS fusion, decoding and checkpoints."""
