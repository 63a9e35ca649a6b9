rule sample:
    """Sample responses from the base model."""
    input:
        prompts=f"{OUT}/prompts.parquet",
        base=f"{OUT}/base",
    output:
        out=f"{OUT}/samples.parquet",
    log:
        f"{OUT}/logs/sample.log",
    conda:
        ENVIRONMENT
    threads: all_cores
    params:
        code=stage_fingerprint("sample"),
        settings=settings(**top_level("sample", "sampler", "seed", "compute")),
    shell:
        "unbraid stage sample --settings {params.settings:q} --log {log:q}"
        " --prompts {input.prompts:q} --base {input.base:q} --out {output.out:q}"


rule score:
    """Score the samples with the frozen base model."""
    input:
        samples=f"{OUT}/samples.parquet",
        base=f"{OUT}/base",
    output:
        out=f"{OUT}/reference.parquet",
    log:
        f"{OUT}/logs/score.log",
    priority: 3
    conda:
        ENVIRONMENT
    threads: all_cores
    params:
        code=stage_fingerprint("score"),
        settings=settings(**top_level("compute")),
    shell:
        "unbraid stage score --settings {params.settings:q} --log {log:q}"
        " --samples {input.samples:q} --base {input.base:q} --out {output.out:q}"
