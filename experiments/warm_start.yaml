# The warm start, on the same base model and prompts as config.yaml.
name: warm_start
run: [warm_start]
