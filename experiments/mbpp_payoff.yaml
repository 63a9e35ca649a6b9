# Laid over mbpp.yaml: it steers whether a function iterates, and asks whether that pays.
# Its verifier runs the model's code.
name: mbpp_payoff
verifier: {function: "experiments/mbpp.py:passes", seconds: 2}
axes: {default: {0: prose, 2: {style: [iterating, direct]}}}
train:
  axes: [style]
  guide_strength: 1
  most_repeats: 1
  samples_together: 4
  learning_rate: 6e-4
  steps: 180
