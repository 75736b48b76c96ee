"""Dataset readers and builders for training and evaluation."""
