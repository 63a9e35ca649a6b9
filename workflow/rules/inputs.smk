if not PLAN.has_own_prompts:

    rule benchmark_prompts:
        """Draw the benchmark's prompts, and split them."""
        output:
            out=result("prompts.parquet"),
        log:
            result("logs/benchmark_prompts.log"),
        localrule: True
        conda:
            ENVIRONMENT
        params:
            **job_params(
                "benchmark_prompts",
                sizes=PLAN.sizes,
                most=CONFIG["benchmark"]["prompts_per_family"],
                splits=PLAN.splits,
                **top_level("seed"),
            ),
        shell:
            "unbraid stage {params.job:q} --log {log:q}"

elif PLAN.has_own_responses:

    rule read_responses:
        """Read a table of responses, and split its prompts."""
        input:
            file=prompts_file,
            files_in_a_folder=files_if_a_folder,
        output:
            out=result("responses.parquet"),
            prompts=result("prompts.parquet"),
        log:
            result("logs/read_responses.log"),
        conda:
            ENVIRONMENT
        params:
            **job_params(
                "read_responses",
                response_columns=CONFIG["responses"]["columns"],
                splits=PLAN.splits,
                **PLAN.reading,
                **top_level("seed"),
            ),
        shell:
            "unbraid stage {params.job:q} --log {log:q}"

else:

    rule read_prompts:
        """Read a file of prompts, and split them."""
        input:
            file=prompts_file,
            files_in_a_folder=files_if_a_folder,
        output:
            out=result("prompts.parquet"),
        log:
            result("logs/read_prompts.log"),
        localrule: True
        conda:
            ENVIRONMENT
        params:
            **job_params(
                "read_prompts", splits=PLAN.splits, **PLAN.reading, **top_level("seed")
            ),
        shell:
            "unbraid stage {params.job:q} --log {log:q}"


if PLAN.fits_base:

    rule fit_base:
        """Fit or fine-tune the base model on the benchmark's traces."""
        input:
            model_files=base_folder_files,
        output:
            out=directory(result("base")),
        log:
            result("logs/fit_base.log"),
        conda:
            ENVIRONMENT
        threads: all_cores
        resources:
            gpu=PLAN.gpus(),
        params:
            **job_params(
                "fit_base",
                gpus=1,
                sizes=PLAN.sizes,
                strategy_weights=CONFIG["benchmark"]["strategy_weights"],
                separators=CONFIG["benchmark"]["separators"],
                buried=CONFIG["benchmark"]["buried"],
                **top_level("base", "seed", "compute"),
            ),
        shell:
            "unbraid stage {params.job:q} --log {log:q}"

else:

    rule take_base:
        """Take a hub model or a folder as it is."""
        input:
            model_files=base_folder_files,
        output:
            out=directory(result("base")),
        log:
            result("logs/take_base.log"),
        localrule: True
        conda:
            ENVIRONMENT
        params:
            **job_params(
                "take_base",
                model=CONFIG["base"]["model"],
                revision=CONFIG["base"]["revision"],
                trust_remote_code=CONFIG["compute"]["trust_remote_code"],
            ),
        shell:
            "unbraid stage {params.job:q} --log {log:q}"
