"""`unbraid run`: from a command line to an editable config, and from that to Snakemake."""
