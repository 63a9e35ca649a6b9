rule generate:
    """Run one trained model on the held-out prompts."""
    input:
        samples=f"{OUT}/samples.parquet",
        base=f"{OUT}/base",
        factorization=f"{OUT}/models/{{variant}}/{{seed}}",
        snapshots=f"{OUT}/jobs/{{variant}}/{{seed}}/snapshots",
    output:
        out=f"{OUT}/jobs/{{variant}}/{{seed}}/generations.parquet",
        inferences=f"{OUT}/jobs/{{variant}}/{{seed}}/inferences.parquet",
        snapshot_generations=f"{OUT}/jobs/{{variant}}/{{seed}}/snapshot_generations.parquet",
        snapshot_inferences=f"{OUT}/jobs/{{variant}}/{{seed}}/snapshot_inferences.parquet",
    log:
        f"{OUT}/logs/generate.{{variant}}.{{seed}}.log",
    conda:
        ENVIRONMENT
    threads: share_of_cores
    params:
        code=stage_fingerprint("generate"),
        settings=settings(
            variant=job_variant,
            seed=job_seed,
            max_new_tokens=CONFIG["sample"]["max_new_tokens"],
            **top_level("generate", "compute"),
        ),
    shell:
        "unbraid stage generate --settings {params.settings:q} --log {log:q}"
        " --samples {input.samples:q} --base {input.base:q}"
        " --factorization {input.factorization:q} --snapshots {input.snapshots:q}"
        " --out {output.out:q} --inferences {output.inferences:q}"
        " --snapshot-generations {output.snapshot_generations:q}"
        " --snapshot-inferences {output.snapshot_inferences:q}"


rule generate_base:
    """Run the base model on the same prompts, as the control."""
    input:
        samples=f"{OUT}/samples.parquet",
        base=f"{OUT}/base",
    output:
        out=f"{OUT}/jobs/base/generations.parquet",
    log:
        f"{OUT}/logs/generate_base.log",
    conda:
        ENVIRONMENT
    threads: share_of_cores
    params:
        code=stage_fingerprint("generate_base"),
        settings=settings(
            max_new_tokens=CONFIG["sample"]["max_new_tokens"],
            **top_level("generate", "sampler", "seed", "compute"),
        ),
    shell:
        "unbraid stage generate_base --settings {params.settings:q} --log {log:q}"
        " --samples {input.samples:q} --base {input.base:q} --out {output.out:q}"


rule collect:
    """Put all generations in one table."""
    input:
        parts=[
            f"{OUT}/jobs/base/generations.parquet",
            *every_job("jobs/{variant}/{seed}/generations.parquet"),
        ],
    output:
        out=f"{OUT}/generations.parquet",
    log:
        f"{OUT}/logs/collect.log",
    conda:
        ENVIRONMENT
    params:
        code=stage_fingerprint("collect"),
        settings=settings(**top_level("generate")),
    shell:
        "unbraid stage collect --settings {params.settings:q} --log {log:q}"
        " --parts {input.parts:q} --out {output.out:q}"
