rule generate:
    """Run one trained model on the held-out prompts."""
    input:
        samples=result("samples.parquet"),
        base=result("base"),
        factorization=result("jobs/{variant}/{seed}/factorization"),
        snapshots=result("jobs/{variant}/{seed}/snapshots"),
    output:
        out=result("jobs/{variant}/{seed}/generations.parquet"),
        inferences=result("jobs/{variant}/{seed}/inferences.parquet"),
        snapshot_generations=result(
            "jobs/{variant}/{seed}/snapshot_generations.parquet"
        ),
        snapshot_inferences=result("jobs/{variant}/{seed}/snapshot_inferences.parquet"),
    log:
        result("logs/generate.{variant}.{seed}.log"),
    conda:
        ENVIRONMENT
    threads: share_of_cores
    resources:
        gpu=PLAN.gpus(PLAN.sampling_gpus),
    params:
        **job_params(
            "generate",
            gpus=PLAN.sampling_gpus,
            watches=[CONFIG["sampler"]],
            variant=job_variant,
            seed=job_seed,
            labelled=PLAN.has_labels,
            max_new_tokens=CONFIG["sample"]["max_new_tokens"],
            vllm=PLAN.vllm,
            **top_level("generate", "compute"),
        ),
    shell:
        "unbraid stage {params.job:q} --log {log:q}"


rule generate_base:
    """Run the base model on the same prompts, as the control."""
    input:
        samples=result("samples.parquet"),
        base=result("base"),
    output:
        out=result("jobs/base/generations.parquet"),
    log:
        result("logs/generate_base.log"),
    conda:
        ENVIRONMENT
    threads: share_of_cores
    resources:
        gpu=PLAN.gpus(PLAN.sampling_gpus),
    params:
        **job_params(
            "generate_base",
            gpus=PLAN.sampling_gpus,
            watches=[CONFIG["sampler"]],
            labelled=PLAN.has_labels,
            max_new_tokens=CONFIG["sample"]["max_new_tokens"],
            vllm=PLAN.vllm,
            **top_level("generate", "seed", "compute"),
        ),
    shell:
        "unbraid stage {params.job:q} --log {log:q}"


rule collect:
    """Put all generations in one table."""
    input:
        base=result_if(PLAN.trained_jobs, "jobs/base/generations.parquet"),
        parts=of_jobs(PLAN.trained_jobs + PLAN.compared_guides, "generations.parquet"),
        steered=of_jobs(
            [] if PLAN.compared_guides else STEERED_GUIDES, "steered.parquet"
        ),
    output:
        out=result("generations.parquet"),
    log:
        result("logs/collect.log"),
    localrule: True
    conda:
        ENVIRONMENT
    params:
        **job_params("collect", **top_level("generate")),
    shell:
        "unbraid stage {params.job:q} --log {log:q}"
