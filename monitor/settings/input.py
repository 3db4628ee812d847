from monitor.settings.base import Section


class InputSettings(Section):
    """How files and messages are read."""
