"""The benchmark. Only making prompts, fitting the base model and evaluation import it."""
