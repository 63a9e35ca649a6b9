"""The `type`s that APIs and tracing libraries give to the parts of a message, by what they hold.

A type that is not listed here is refused. To read a new one, add it to its set.
"""

TEXTS = {"text", "input_text", "output_text", "summary_text", "reasoning_text", "refusal", "logs"}
REASONING = {"reasoning", "thinking", "redacted_thinking"}
MEDIA = {"image", "image_url", "input_image", "output_image", "computer_screenshot", "video"}
MEDIA |= {"audio", "input_audio", "output_audio", "file", "input_file", "document", "blob", "uri"}

# The tools that are built into OpenAI's Responses API have no name but their type.
BUILT_IN_CALLS = {"web_search_call", "file_search_call", "tool_search_call", "computer_call"}
BUILT_IN_CALLS |= {"code_interpreter_call", "shell_call", "local_shell_call", "apply_patch_call"}
BUILT_IN_CALLS |= {"image_generation_call", "video_read_call", "video_metadata_call"}
BUILT_IN_CALLS |= {"clock_call", "program"}
CALLS = {*BUILT_IN_CALLS, "function_call", "custom_tool_call", "mcp_call", "mcp_approval_request"}
CALLS |= {"tool_use", "server_tool_use", "mcp_tool_use"}
CALLS |= {"tool_call", "server_tool_call", "invalid_tool_call"}

ANTHROPICS_TOOLS = ["web_search", "web_fetch", "tool_search", "mcp", "advisor", "code_execution"]
ANTHROPICS_TOOLS += ["bash_code_execution", "text_editor_code_execution"]
RESULTS = {f"{each}_output" for each in (*BUILT_IN_CALLS, "function_call", "custom_tool_call")}
RESULTS |= {f"{each}_tool_result" for each in ANTHROPICS_TOOLS}
RESULTS |= {"tool_result", "server_tool_result", "tool_search_output", "mcp_approval_response"}
RESULTS |= {"tool_call_response", "server_tool_call_response"}

# An API's own bookkeeping, in which nobody says anything.
NOTES = {"mcp_list_tools", "mcp_tool_listing", "additional_tools", "configuration_update", "data"}
NOTES |= {"compaction", "compaction_trigger", "reasoning_deadline", "current_time_reminder"}
NOTES |= {"item_reference", "container_upload", "fallback"}

# In the Responses API, items of these types stand beside messages, and have no role.
ITEMS = CALLS | RESULTS | REASONING | NOTES
KNOWN = ITEMS | TEXTS | MEDIA

# Gemini's parts have no type. Their key, in camel case or not, says what they hold.
BY_KEY = dict.fromkeys(["functionCall", "function_call", "toolCall", "tool_call"], "tool_call")
BY_KEY |= dict.fromkeys(["executableCode", "executable_code"], "code_interpreter_call")
BY_KEY |= dict.fromkeys(["functionResponse", "function_response"], "tool_result")
BY_KEY |= dict.fromkeys(["toolResponse", "tool_response"], "tool_result")
BY_KEY |= dict.fromkeys(["codeExecutionResult", "code_execution_result"], "tool_result")
BY_KEY |= dict.fromkeys(["inlineData", "inline_data", "fileData", "file_data"], "file")
