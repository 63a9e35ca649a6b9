if HAS_LABELS:

    rule benchmark_prompts:
        """Draw the benchmark's prompts, and split them."""
        output:
            out=f"{OUT}/prompts.parquet",
        log:
            f"{OUT}/logs/benchmark_prompts.log",
        conda:
            ENVIRONMENT
        params:
            code=stage_fingerprint("benchmark_prompts"),
            settings=settings(
                sizes=SIZES,
                most=CONFIG["benchmark"]["prompts_per_family"],
                splits=SPLITS,
                **top_level("seed"),
            ),
        shell:
            "unbraid stage benchmark_prompts --settings {params.settings:q} --log {log:q}"
            " --out {output.out:q}"

else:

    rule read_prompts:
        """Read a file of prompts, and split them."""
        input:
            file=prompts_file,
        output:
            out=f"{OUT}/prompts.parquet",
        log:
            f"{OUT}/logs/read_prompts.log",
        conda:
            ENVIRONMENT
        params:
            code=stage_fingerprint("read_prompts"),
            settings=settings(splits=SPLITS, **top_level("seed")),
        shell:
            "unbraid stage read_prompts --settings {params.settings:q} --log {log:q}"
            " --file {input.file:q} --out {output.out:q}"


if CONFIG["base"]["model"] is None or CONFIG["base"]["fine_tune"]:

    rule fit_base:
        """Fit or fine-tune the base model on the benchmark's traces."""
        input:
            model_files=base_folder_files,
        output:
            out=directory(f"{OUT}/base"),
        log:
            f"{OUT}/logs/fit_base.log",
        conda:
            ENVIRONMENT
        threads: all_cores
        params:
            code=stage_fingerprint("fit_base"),
            settings=settings(
                sizes=SIZES,
                strategy_weights=CONFIG["benchmark"]["strategy_weights"],
                separators=SEPARATORS,
                **top_level("base", "seed", "compute"),
            ),
        shell:
            "unbraid stage fit_base --settings {params.settings:q} --log {log:q}"
            " --out {output.out:q}"

else:

    rule take_base:
        """Take a hub model or a folder as it is."""
        input:
            model_files=base_folder_files,
        output:
            out=directory(f"{OUT}/base"),
        log:
            f"{OUT}/logs/take_base.log",
        conda:
            ENVIRONMENT
        params:
            code=stage_fingerprint("take_base"),
            settings=settings(
                model=CONFIG["base"]["model"], revision=CONFIG["base"]["revision"]
            ),
        shell:
            "unbraid stage take_base --settings {params.settings:q} --log {log:q}"
            " --out {output.out:q}"
