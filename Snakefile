# prompts ─┐
# base ────┴─> sample ─> score ─> train ─> generate ─> evaluate ─> figures ─> report
#                ├─> assign ────────┘                     ^
#                └─> label, probe ────────────────────────┘


configfile: f"{workflow.basedir}/config.yaml"


include: "workflow/rules/common.smk"
include: "workflow/rules/inputs.smk"
include: "workflow/rules/sample.smk"
include: "workflow/rules/assign.smk"
include: "workflow/rules/train.smk"
include: "workflow/rules/generate.smk"
include: "workflow/rules/evaluate.smk"
include: "workflow/rules/report.smk"


rule all:
    default_target: True
    input:
        f"{OUT}/report.html",


onsuccess:
    print(f"The report is {OUT}/report.html", file=sys.stderr)


onerror:
    repeat_errors()
