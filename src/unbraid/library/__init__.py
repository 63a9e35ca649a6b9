"""Finding and applying axes in this process, without a model or Snakemake."""
