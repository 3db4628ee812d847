"""Views across agents, computed from finished windows."""
