from monitor.settings.base import Section


class AlertSettings(Section):
    """When an agent's change is announced."""
