"""The loops that feed the engine from files and data frames, and where their results go."""
