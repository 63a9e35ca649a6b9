rule features:
    """Read the frozen model's features of the training responses."""
    input:
        samples=f"{OUT}/samples.parquet",
        base=f"{OUT}/base",
    output:
        out=f"{OUT}/assignments/features.safetensors",
        rows=f"{OUT}/assignments/feature_index.parquet",
    log:
        f"{OUT}/logs/features.log",
    priority: 2
    conda:
        ENVIRONMENT
    threads: share_of_cores
    params:
        code=stage_fingerprint("features"),
        settings=settings(
            most_prompts=CONFIG["assign"]["most_prompts"],
            **top_level("use_groups", "compute"),
        ),
    shell:
        "unbraid stage features --settings {params.settings:q} --log {log:q}"
        " --samples {input.samples:q} --base {input.base:q}"
        " --out {output.out:q} --index {output.rows:q}"


rule assign:
    """Give each training sample a first code, without labels."""
    input:
        features=f"{OUT}/assignments/features.safetensors",
        rows=f"{OUT}/assignments/feature_index.parquet",
    output:
        head=f"{OUT}/assignments/{{seed}}/head.parquet",
        kmeans=f"{OUT}/assignments/{{seed}}/kmeans.parquet",
        clusters=f"{OUT}/assignments/{{seed}}/clusters.parquet",
    log:
        f"{OUT}/logs/assign.{{seed}}.log",
    priority: 2
    conda:
        ENVIRONMENT
    threads: share_of_cores
    params:
        code=stage_fingerprint("assign"),
        settings=settings(seed=job_seed, **top_level("assign")),
    shell:
        "unbraid stage assign --settings {params.settings:q} --log {log:q}"
        " --features {input.features:q} --index {input.rows:q}"
        " --head {output.head:q} --kmeans {output.kmeans:q} --clusters {output.clusters:q}"


rule assign_labels:
    """Give each training sample its true strategy as a code: the supervised ceiling."""
    input:
        samples=f"{OUT}/samples.parquet",
        labels=f"{OUT}/labels.parquet",
    output:
        out=f"{OUT}/assignments/labels.parquet",
    log:
        f"{OUT}/logs/assign_labels.log",
    conda:
        ENVIRONMENT
    params:
        code=stage_fingerprint("assign_labels"),
        settings=settings(**top_level("use_groups")),
    shell:
        "unbraid stage assign_labels --settings {params.settings:q} --log {log:q}"
        " --samples {input.samples:q} --labels {input.labels:q} --out {output.out:q}"
