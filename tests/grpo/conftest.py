import sys

# TRL would take the folder tests/vllm, which is on the path, for the package.
sys.modules["vllm"] = None
