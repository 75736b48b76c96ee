"""Training: recipes, corpora, augmentation, losses and the training loop."""
