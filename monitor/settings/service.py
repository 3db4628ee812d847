from monitor.settings.base import Section


class ServiceSettings(Section):
    """Metrics, health checks, the live page and logs."""
