if PLAN.has_own_responses:

    rule encode_responses:
        """Turn the responses into the model's tokens."""
        input:
            responses=result("responses.parquet"),
            base=result("base"),
        output:
            out=result("samples.parquet"),
        log:
            result("logs/encode_responses.log"),
        conda:
            ENVIRONMENT
        params:
            **job_params(
                "encode_responses",
                template=CONFIG["sample"]["template"],
                trust_remote_code=CONFIG["compute"]["trust_remote_code"],
            ),
        shell:
            "unbraid stage {params.job:q} --log {log:q}"

else:

    rule choose_length:
        """Sample a few responses, to see how long they are."""
        input:
            prompts=result("prompts.parquet"),
            base=result("base"),
        output:
            out=result("jobs/base/length.json"),
        log:
            result("logs/choose_length.log"),
        conda:
            ENVIRONMENT
        threads: all_cores
        resources:
            gpu=PLAN.gpus(PLAN.sampling_gpus),
        params:
            **job_params(
                "choose_length",
                gpus=PLAN.sampling_gpus,
                framing=framing_in(CONFIG["sample"]),
                earlier=result("samples.parquet"),
                whole_config=CONFIG,
                vllm=PLAN.vllm,
                **top_level("seed", "compute"),
            ),
        shell:
            "unbraid stage {params.job:q} --log {log:q}"

    rule sample_shard:
        """Sample responses from the base model, for some of the prompts."""
        input:
            prompts=result("prompts.parquet"),
            base=result("base"),
            length=result_if(PLAN.chooses_length, "jobs/base/length.json"),
        output:
            out=temp(result("jobs/shards/samples.{shard}.parquet")),
        log:
            result("logs/sample_shard.{shard}.log"),
        conda:
            ENVIRONMENT
        threads: shards_share_of_cores
        resources:
            gpu=PLAN.gpus(PLAN.sampling_gpus),
        params:
            **job_params(
                "sample_shard",
                gpus=PLAN.sampling_gpus,
                watches=[CONFIG["sampler"]],
                shard=job_shard,
                code=stage_fingerprint("sample_shard"),
                keeps_states=PLAN.keeps_states,
                earlier=result("samples.parquet"),
                vllm=PLAN.vllm,
                **top_level("sample", "seed", "compute"),
            ),
        shell:
            "unbraid stage {params.job:q} --log {log:q}"

    rule sample:
        """Put the shards of samples in one table."""
        input:
            shards=every_shard("samples"),
        output:
            out=result("samples.parquet"),
        log:
            result("logs/sample.log"),
        localrule: True
        conda:
            ENVIRONMENT
        params:
            **job_params("sample"),
        shell:
            "unbraid stage {params.job:q} --log {log:q}"


rule score_shard:
    """Score some of the samples with the frozen base model."""
    input:
        samples=result("samples.parquet"),
        base=result("base"),
    output:
        out=temp(result("jobs/shards/reference.{shard}.parquet")),
    log:
        result("logs/score_shard.{shard}.log"),
    priority: 3
    conda:
        ENVIRONMENT
    threads: shards_share_of_cores
    resources:
        gpu=PLAN.gpus(),
    params:
        **job_params("score_shard", gpus=1, shard=job_shard, **top_level("compute")),
    shell:
        "unbraid stage {params.job:q} --log {log:q}"


rule score:
    """Put the shards of scores in one table, with the scale."""
    input:
        samples=result("samples.parquet"),
        shards=every_shard("reference"),
    output:
        out=result("reference.parquet"),
    log:
        result("logs/score.log"),
    priority: 3
    localrule: True
    conda:
        ENVIRONMENT
    params:
        **job_params("score"),
    shell:
        "unbraid stage {params.job:q} --log {log:q}"
