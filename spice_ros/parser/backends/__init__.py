"""The neural networks of the parser, for the CPU and for CUDA."""
