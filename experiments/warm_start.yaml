# The warm start and its baselines, on the same base model and prompts as config.yaml.
name: warm_start
run: [warm_start, gaussian_warm_start, kmeans, hard_em, supervised]
