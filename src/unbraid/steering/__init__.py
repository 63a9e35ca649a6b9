"""Ways to get a chosen strategy without a trained generator, and trials of them all."""
