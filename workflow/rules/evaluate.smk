rule label:
    """Label the base samples. Only evaluation and the supervised ceiling descend from this."""
    input:
        samples=result("samples.parquet"),
        labeller=labeller_if_any,
    output:
        out=result("labels.parquet"),
    log:
        result("logs/label.log"),
    conda:
        ENVIRONMENT
    params:
        **job_params("label", labelling=PLAN.labelling),
    shell:
        "unbraid stage {params.job:q} --log {log:q}"


rule probe:
    """Ask where in the frozen model a response's strategy can be read."""
    input:
        samples=result("samples.parquet"),
        labels=result("labels.parquet"),
        base=result("base"),
    output:
        out=result("probes.parquet"),
    log:
        result("logs/probe.log"),
    conda:
        ENVIRONMENT
    resources:
        gpu=PLAN.gpus(),
    params:
        **job_params(
            "probe",
            gpus=1,
            split=CONFIG["generate"]["split"],
            **top_level("evaluate", "compute"),
        ),
    shell:
        "unbraid stage {params.job:q} --log {log:q}"


rule evaluate:
    """Compute every metric, with its interval."""
    input:
        samples=result("samples.parquet"),
        reference=result("reference.parquet"),
        labels=result_if(PLAN.scores_labels, "labels.parquet"),
        generations=result("generations.parquet"),
        inferences=every_job("inferences.parquet"),
        fidelity=of_jobs(PLAN.guided_jobs, "fidelity.parquet"),
        snapshot_generations=every_job("snapshot_generations.parquet"),
    output:
        out=result("metrics.parquet"),
        csv=result("metrics.csv"),
        dynamics=result("dynamics.parquet"),
    log:
        result("logs/evaluate.log"),
    conda:
        ENVIRONMENT
    params:
        **job_params(
            "evaluate",
            split=CONFIG["generate"]["split"],
            labelling=PLAN.labelling,
            **top_level("evaluate"),
        ),
    shell:
        "unbraid stage {params.job:q} --log {log:q}"
