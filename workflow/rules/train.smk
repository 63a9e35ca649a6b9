rule train:
    """Train one variant with one seed."""
    input:
        samples=result("samples.parquet"),
        reference=result("reference.parquet"),
        assignments=first_assignment,
        base=result("base"),
    output:
        out=directory(result("jobs/{variant}/{seed}/factorization")),
        history=result("jobs/{variant}/{seed}/history.parquet"),
        snapshots=directory(result("jobs/{variant}/{seed}/snapshots")),
    log:
        result("logs/train.{variant}.{seed}.log"),
    priority: 1
    conda:
        ENVIRONMENT
    threads: share_of_cores
    resources:
        gpu=PLAN.gpus(CONFIG["compute"]["processes"]),
    params:
        **job_params(
            "train",
            gpus=CONFIG["compute"]["processes"],
            variant=job_variant,
            seed=job_seed,
            training=variant_row,
            curves_folder=curves_folder,
            **top_level("use_groups", "compute", "tracking"),
        ),
    shell:
        "unbraid stage {params.job:q} --log {log:q}"


rule finish_model:
    """Make the folder that users load."""
    input:
        factorization=result("jobs/{variant}/{seed}/factorization"),
        found=job_axes,
        searched=job_searched_if_flat,
        named_codes=named_codes,
        labels=labels_if_supervised,
        best=best_if_any,
        generations=centres_if_any,
    output:
        out=directory(result("models/{variant}/{seed}")),
    log:
        result("logs/finish_model.{variant}.{seed}.log"),
    priority: 4
    localrule: True
    conda:
        ENVIRONMENT
    params:
        **job_params("finish_model", names=CONFIG["axes"], memo=NAMED_PARTITION),
    shell:
        "unbraid stage {params.job:q} --log {log:q}"
