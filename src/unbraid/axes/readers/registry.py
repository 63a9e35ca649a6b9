"""The readers, by the type under which each is stored."""

READERS = {
    "rule": "unbraid.axes.readers.rule:RuleReader",
    "step_rule": "unbraid.axes.readers.rule:StepRuleReader",
    "splits": "unbraid.axes.earlier.readers:SplitReader",
    "part": "unbraid.axes.earlier.readers:PartReader",
    "step": "unbraid.axes.earlier.readers:StepReader",
    "model": "unbraid.axes.readers.model:ModelReader",
    "regex": "unbraid.axes.readers.regex:RegexReader",
    "pattern": "unbraid.axes.readers.surface:PatternReader",
    "length": "unbraid.axes.readers.surface:LengthReader",
    "function": "unbraid.axes.readers.labels:FunctionReader",
    "own": "unbraid.axes.readers.own:OwnReader",
    "column": "unbraid.axes.readers.labels:ColumnReader",
    "taught": "unbraid.axes.readers.taught:TaughtReader",
}
