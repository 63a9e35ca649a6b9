# The search for axes on the six families, and steering by the first that it finds in each.
name: axes
run: [axis_start]
benchmark:
  families: [sum, sort, grid, solve, base, add]
base: {model: results/published/full/base}
sampler: transformers
discover: {in_a_run: true}
variants:
  axis_start: {like: warm_start, start: axis, steps: 1000, learning_rate: 2e-3, snapshots: 0}
