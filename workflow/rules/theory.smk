rule theory:
    """The toy model: its claims checked, and its figures. It reads nothing from the config."""
    input:
        "results/theory/claims.csv",
        "results/theory/information.png",
        "results/theory/recovery.png",


rule theory_claims:
    """Check each claim by computation."""
    output:
        out="results/theory/claims.csv",
    log:
        "results/theory/logs/claims.log",
    conda:
        ENVIRONMENT
    params:
        **job_params("theory_claims"),
    shell:
        "unbraid stage {params.job:q} --log {log:q}"


rule theory_figure:
    """Train the product's objective on the toy."""
    output:
        png="results/theory/{experiment}.png",
        pdf="results/theory/{experiment}.pdf",
        csv="results/theory/{experiment}.csv",
    log:
        "results/theory/logs/{experiment}.log",
    wildcard_constraints:
        experiment="information|recovery",
    conda:
        ENVIRONMENT
    params:
        **job_params("theory_figure", experiment=job_experiment),
    shell:
        "unbraid stage {params.job:q} --log {log:q}"
