"""Results as terminal text, HTML and Graphviz."""
