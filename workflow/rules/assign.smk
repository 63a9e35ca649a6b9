rule features:
    """Read the frozen model's features of the training responses."""
    input:
        samples=result("samples.parquet"),
        base=result("base"),
    output:
        out=result("assignments/features.safetensors"),
        feature_index=result("assignments/feature_index.parquet"),
    log:
        result("logs/features.log"),
    priority: 2
    conda:
        ENVIRONMENT
    threads: share_of_cores
    resources:
        gpu=PLAN.gpus(),
    params:
        **job_params(
            "features",
            gpus=1,
            most_prompts=CONFIG["assign"]["most_prompts"],
            **top_level("use_groups", "compute"),
        ),
    shell:
        "unbraid stage {params.job:q} --log {log:q}"


rule assign:
    """Give each training sample a first code, without labels."""
    input:
        features=result("assignments/features.safetensors"),
        feature_index=result("assignments/feature_index.parquet"),
    output:
        head=result("assignments/{seed}/head.parquet"),
        clusters=result("assignments/{seed}/clusters.parquet"),
    log:
        result("logs/assign.{seed}.log"),
    priority: 2
    conda:
        ENVIRONMENT
    threads: share_of_cores
    params:
        **job_params("assign", seed=job_seed, **top_level("assign")),
    shell:
        "unbraid stage {params.job:q} --log {log:q}"


rule assign_kmeans:
    """Give each training sample a first code by k-means, for that baseline."""
    input:
        features=result("assignments/features.safetensors"),
        feature_index=result("assignments/feature_index.parquet"),
    output:
        out=result("assignments/{seed}/kmeans.parquet"),
    log:
        result("logs/assign_kmeans.{seed}.log"),
    conda:
        ENVIRONMENT
    threads: share_of_cores
    params:
        **job_params("assign_kmeans", seed=job_seed, **top_level("assign")),
    shell:
        "unbraid stage {params.job:q} --log {log:q}"


rule regroup:
    """Merge and drop the flat partition's codes, as the user says."""
    input:
        assignments=result("assignments/{seed}/head.parquet"),
    output:
        out=result("assignments/{seed}/regrouped.parquet"),
    log:
        result("logs/regroup.{seed}.log"),
    localrule: True
    conda:
        ENVIRONMENT
    params:
        **job_params(
            "regroup", changes=PLAN.changes, said=CONFIG["axes"], memo=NAMED_PARTITION
        ),
    shell:
        "unbraid stage {params.job:q} --log {log:q}"


rule assign_labels:
    """Give each training sample its true strategy as a code: the supervised ceiling."""
    input:
        samples=result("samples.parquet"),
        labels=result("labels.parquet"),
    output:
        out=result("assignments/labels.parquet"),
    log:
        result("logs/assign_labels.log"),
    conda:
        ENVIRONMENT
    params:
        **job_params("assign_labels", **top_level("use_groups")),
    shell:
        "unbraid stage {params.job:q} --log {log:q}"
