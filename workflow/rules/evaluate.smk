rule label:
    """Label the base samples. Only evaluation and the supervised ceiling descend from this."""
    input:
        samples=f"{OUT}/samples.parquet",
    output:
        out=f"{OUT}/labels.parquet",
    log:
        f"{OUT}/logs/label.log",
    conda:
        ENVIRONMENT
    params:
        code=stage_fingerprint("label"),
        settings=settings(separators=SEPARATORS),
    shell:
        "unbraid stage label --settings {params.settings:q} --log {log:q}"
        " --samples {input.samples:q} --out {output.out:q}"


rule probe:
    """Ask where in the frozen model a response's strategy can be read."""
    input:
        samples=f"{OUT}/samples.parquet",
        labels=f"{OUT}/labels.parquet",
        base=f"{OUT}/base",
    output:
        out=f"{OUT}/probes.parquet",
    log:
        f"{OUT}/logs/probe.log",
    conda:
        ENVIRONMENT
    params:
        code=stage_fingerprint("probe"),
        settings=settings(
            split=CONFIG["generate"]["split"], **top_level("evaluate", "compute")
        ),
    shell:
        "unbraid stage probe --settings {params.settings:q} --log {log:q}"
        " --samples {input.samples:q} --labels {input.labels:q} --base {input.base:q}"
        " --out {output.out:q}"


rule evaluate:
    """Compute every metric, with its interval."""
    input:
        samples=f"{OUT}/samples.parquet",
        reference=f"{OUT}/reference.parquet",
        labels=labels_if_any,
        generations=f"{OUT}/generations.parquet",
        inferences=every_job("jobs/{variant}/{seed}/inferences.parquet"),
        snapshot_generations=every_job(
            "jobs/{variant}/{seed}/snapshot_generations.parquet"
        ),
    output:
        out=f"{OUT}/metrics.parquet",
        csv=f"{OUT}/metrics.csv",
        dynamics=f"{OUT}/dynamics.parquet",
    log:
        f"{OUT}/logs/evaluate.log",
    conda:
        ENVIRONMENT
    params:
        code=stage_fingerprint("evaluate"),
        settings=settings(
            split=CONFIG["generate"]["split"],
            separators=SEPARATORS,
            **top_level("evaluate"),
        ),
    shell:
        "unbraid stage evaluate --settings {params.settings:q} --log {log:q}"
        " --samples {input.samples:q} --reference {input.reference:q}"
        " --labels {input.labels:q} --generations {input.generations:q}"
        " --inferences {input.inferences:q}"
        " --snapshot-generations {input.snapshot_generations:q} --out {output.out:q}"
        " --csv {output.csv:q} --dynamics {output.dynamics:q}"
