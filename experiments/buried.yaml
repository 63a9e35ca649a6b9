# Strategies that show late, behind a random opening and among random wordings. `verify` has two.
name: buried
run: []
benchmark:
  families: [sum, grid, verify]
  prompts_per_family: 1200
  separators: [";", "|"]
  buried: true
base:
  layers: 3
  steps: 2200
  batch_size: 48
  family_weights: {sum: 1.6, grid: 0.7, verify: 1.3}
discover: {rivals: true}
sample: {max_new_tokens: 96}
