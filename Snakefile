# prompts ─┐
# base ────┴─> sample ─> score ─> train ─> generate ─> evaluate ─> figures ─> report
#                ├─> assign ────────┘                     ^
#                └─> label, probe ────────────────────────┘


configfile: f"{workflow.basedir}/config.yaml"


include: "workflow/rules/common.smk"
include: "workflow/rules/hooks.smk"
include: "workflow/rules/inputs.smk"
include: "workflow/rules/sample.smk"
include: "workflow/rules/assign.smk"
include: "workflow/rules/train.smk"
include: "workflow/rules/generate.smk"
include: "workflow/rules/evaluate.smk"
include: "workflow/rules/report.smk"
include: "workflow/rules/theory.smk"


rule all:
    default_target: True
    input:
        result("report.html"),


rule prepare:
    """Do all that needs the network, so that the rest can run without."""
    input:
        result("jobs/sampler_prepared"),
        taken_base_if_any,


onstart:
    guard_against_upgrades()
    check_names()
    note_any_cluster()


onsuccess:
    point_to_the_report()


onerror:
    repeat_errors()
