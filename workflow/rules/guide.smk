ruleorder: fit_guide > train
ruleorder: generate_guided > generate


rule read_states:
    """Read the samples' states, where the sampler has not kept them."""
    input:
        samples=result("samples.parquet"),
        base=result("base"),
    output:
        out=result("states/samples.json"),
    log:
        result("logs/read_states.log"),
    priority: 4
    conda:
        ENVIRONMENT
    threads: all_cores
    resources:
        gpu=PLAN.gpus(),
    params:
        **job_params(
            "read_states",
            gpus=1,
            megabytes=CONFIG["guide"]["megabytes"],
            **top_level("compute"),
        ),
    shell:
        "unbraid stage {params.job:q} --log {log:q}"


rule fit_guide:
    """Fit the head that guides the frozen model."""
    input:
        samples=result("samples.parquet"),
        states=result("states/samples.json"),
        found=result("axes/found.json"),
        values=result("axes/values.parquet"),
        assignments=first_assignment,
        base=result("base"),
    output:
        out=directory(result("jobs/{variant}/{seed}/factorization")),
    log:
        result("logs/fit_guide.{variant}.{seed}.log"),
    wildcard_constraints:
        variant=GUIDED,
    priority: 4
    conda:
        ENVIRONMENT
    threads: share_of_cores
    resources:
        gpu=PLAN.gpus(),
    params:
        **job_params(
            "fit_guide",
            gpus=1,
            seed=job_seed,
            training=variant_row,
            most_kl=CONFIG["guide"]["most_kl"],
            **top_level("compute"),
        ),
    shell:
        "unbraid stage {params.job:q} --log {log:q}"


rule replay_guide:
    """Measure how far the guided model is from the base model."""
    input:
        samples=result("samples.parquet"),
        states=result("states/samples.json"),
        found=result("axes/found.json"),
        values=result("axes/values.parquet"),
        assignments=first_assignment,
        base=result("base"),
        factorization=result("jobs/{variant}/{seed}/factorization"),
    output:
        out=result("jobs/{variant}/{seed}/fidelity.parquet"),
    log:
        result("logs/replay_guide.{variant}.{seed}.log"),
    priority: 1
    conda:
        ENVIRONMENT
    threads: share_of_cores
    resources:
        gpu=PLAN.gpus(),
    params:
        **job_params(
            "replay_guide",
            gpus=1,
            variant=job_variant,
            seed=job_seed,
            split=CONFIG["generate"]["split"],
            dial=CONFIG["steering"]["dial"],
            **top_level("compute"),
        ),
    shell:
        "unbraid stage {params.job:q} --log {log:q}"


rule generate_guided:
    """Run a guide on the held-out prompts, as the trained models are run."""
    input:
        samples=result("samples.parquet"),
        base=result("base"),
        factorization=result("jobs/{variant}/{seed}/factorization"),
        found=result("axes/found.json"),
        assignments=first_assignment,
    output:
        out=result("jobs/{variant}/{seed}/generations.parquet"),
    log:
        result("logs/generate_guided.{variant}.{seed}.log"),
    wildcard_constraints:
        variant=GUIDED,
    conda:
        ENVIRONMENT
    threads: share_of_cores
    resources:
        gpu=PLAN.gpus(),
    params:
        **job_params(
            "generate_guided",
            gpus=1,
            variant=job_variant,
            seed=job_seed,
            **top_level("generate", "define", "compute"),
        ),
    shell:
        "unbraid stage {params.job:q} --log {log:q}"
