"""Statistics on responses: verdicts, advantages, changes between levels, and metrics of models."""
