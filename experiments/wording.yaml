# The warm start where each response also makes a meaningless choice, which shows at every step.
name: wording
run: [warm_start]
benchmark:
  separators: [";", "|"]
base: {steps: 2400}
train: {steps: 600}
