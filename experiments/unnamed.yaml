# The warm start without the families' names, on the base model and samples of `full`.
name: unnamed
run: [warm_start]
use_groups: false
benchmark:
  families: [sum, sort, grid, solve, base, add]
base:
  steps: 7000
  family_weights: {sort: 4, sum: 1.8, add: 1.4, solve: 1.8, base: 1.5, grid: 0.6}
assign: {most_prompts: 5000}
variants:
  warm_start: {steps: 1000, learning_rate: 2e-3}
