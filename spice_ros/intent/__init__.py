"""Plan recognition and situated interpretation of instructions. Does not import torch.

Based on Fleischman and Roy, "Intentional Context in Situated Natural Language Learning" (2005).
"""
