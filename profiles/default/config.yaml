# Snakemake applies this by itself. A job that was killed goes on from its last checkpoint.
rerun-incomplete: true
