"""What surrounds a stage: its process, its GPUs, its checkpoints, and the run's lock."""
