from monitor.settings.base import Section


class TrainingSettings(Section):
    """How the encoder is trained."""
