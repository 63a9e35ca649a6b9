# Snakemake applies this by itself. A job that was killed goes on from its last checkpoint.
rerun-incomplete: true
# Not the software environment: an upgrade of unbraid may add a package to it.
rerun-triggers: [mtime, params, input, code]
