rule figures:
    """Draw the figures, as PNG and PDF."""
    input:
        metrics=f"{OUT}/metrics.parquet",
        dynamics=f"{OUT}/dynamics.parquet",
        histories=every_job("jobs/{variant}/{seed}/history.parquet"),
        inferences=every_job("jobs/{variant}/{seed}/inferences.parquet"),
        snapshot_inferences=every_job(
            "jobs/{variant}/{seed}/snapshot_inferences.parquet"
        ),
        samples=f"{OUT}/samples.parquet",
        reference=f"{OUT}/reference.parquet",
        base=f"{OUT}/base",
        probes=probes_if_any,
        labels=labels_if_any,
    output:
        out=directory(f"{OUT}/figures"),
    log:
        f"{OUT}/logs/figures.log",
    conda:
        ENVIRONMENT
    params:
        code=stage_fingerprint("figures"),
        settings=settings(variants=VARIANTS, main=CONFIG["run"], supervised=SUPERVISED),
    shell:
        "unbraid stage figures --settings {params.settings:q} --log {log:q}"
        " --metrics {input.metrics:q} --dynamics {input.dynamics:q}"
        " --histories {input.histories:q} --inferences {input.inferences:q}"
        " --snapshot-inferences {input.snapshot_inferences:q} --samples {input.samples:q}"
        " --reference {input.reference:q} --base {input.base:q} --probes {input.probes:q}"
        " --labels {input.labels:q} --out {output.out:q}"


rule report:
    """Write the self-contained page, and the config that it describes."""
    input:
        metrics=f"{OUT}/metrics.parquet",
        generations=f"{OUT}/generations.parquet",
        reference=f"{OUT}/reference.parquet",
        clusters=clusters_if_any,
        figures=f"{OUT}/figures",
    output:
        out=f"{OUT}/report.html",
        resolved_config=f"{OUT}/resolved_config.yaml",
    log:
        f"{OUT}/logs/report.log",
    conda:
        ENVIRONMENT
    params:
        code=stage_fingerprint("report"),
        settings=settings(config=CONFIG, supervised=SUPERVISED),
    shell:
        "unbraid stage report --settings {params.settings:q} --log {log:q}"
        " --metrics {input.metrics:q} --generations {input.generations:q}"
        " --reference {input.reference:q}"
        " --figures {input.figures:q}"
        " --clusters {input.clusters:q} --out {output.out:q}"
        " --resolved-config {output.resolved_config:q}"
