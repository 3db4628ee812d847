from monitor.settings.base import Section


class ClusterSettings(Section):
    """How behaviour clusters are found and named."""
