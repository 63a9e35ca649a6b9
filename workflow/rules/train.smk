rule train:
    """Train one variant with one seed."""
    input:
        samples=f"{OUT}/samples.parquet",
        reference=f"{OUT}/reference.parquet",
        assignments=assignments_if_any,
        base=f"{OUT}/base",
    output:
        out=directory(f"{OUT}/models/{{variant}}/{{seed}}"),
        history=f"{OUT}/jobs/{{variant}}/{{seed}}/history.parquet",
        snapshots=directory(f"{OUT}/jobs/{{variant}}/{{seed}}/snapshots"),
    log:
        f"{OUT}/logs/train.{{variant}}.{{seed}}.log",
    priority: 1
    conda:
        ENVIRONMENT
    threads: share_of_cores
    params:
        code=stage_fingerprint("train"),
        settings=settings(
            variant=job_variant,
            seed=job_seed,
            training=variant_row,
            **top_level("use_groups", "compute"),
        ),
    shell:
        "unbraid stage train --settings {params.settings:q} --log {log:q}"
        " --samples {input.samples:q} --reference {input.reference:q}"
        " --assignments {input.assignments:q}"
        " --base {input.base:q} --out {output.out:q} --history {output.history:q}"
        " --snapshots {output.snapshots:q}"
