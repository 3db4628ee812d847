from monitor.settings.base import Section


class BookSettings(Section):
    """The order book map, and the join of quotes and books to orders."""
