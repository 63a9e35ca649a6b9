# A task that no one strategy solves, where the base model takes one 70% of the time.
name: search
run: [warm_start]
benchmark: {families: [find], prompts_per_family: 1000}
base: {layers: 3, steps: 1500}
train: {steps: 300, snapshots: 0, conditioner: adapter_gates}
steering: {rivals: true, temperatures: [1.3, 1.6, 2, 3]}
