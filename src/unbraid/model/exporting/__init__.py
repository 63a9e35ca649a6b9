"""Plain peft adapters, which need no unbraid code."""
