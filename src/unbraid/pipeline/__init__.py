"""From a command to jobs: the plan, its checks, and what surrounds each stage."""
