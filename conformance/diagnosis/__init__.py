"""The operator's questions, answered from a replay. Nothing here changes its verdict."""
