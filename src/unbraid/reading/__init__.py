"""Users' prompts and responses, and the parts of them that stages work on."""
