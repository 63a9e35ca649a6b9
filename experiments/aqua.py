"""A labeller for the AQuA programs of Chen et al.: github.com/wenhuchen/Program-of-Thoughts.

unbraid discover programs.jsonl --out aqua --labeller experiments/aqua.py:approach
"""


def approach(prompt: str, response: str) -> str:
    return "solver" if "solve_it(" in response else "direct"
