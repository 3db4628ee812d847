"""`monitor compile`"""

import tempfile
from pathlib import Path

from monitor.ops.terminal import err, out
from monitor.settings.config import Config

_BRIEF = {"training": {"steps": 1}, "clusters": {"count": 2, "tsne_windows": 0}, "books": {"columns": 2, "rows": 2}}


def compile() -> None:
    """Compile every loop now, so that no later command has to. It trains and replays a little made-up data."""

    import monitor
    from monitor import rehearsal
    from monitor.kafka.clients.kafka_python import batches

    config, err.quiet = Config.model_validate(_BRIEF), True  # The stages of this training are of no interest.
    fills = rehearsal.as_exported(rehearsal.made_up_fills(12_000, agents=10))
    books = rehearsal.made_up_books(config.books.min_books)
    model = monitor.train(fills.head(9000), books=books, config=config)
    with tempfile.TemporaryDirectory() as folder:
        model.replay_to(folder, fills, books=books, config=config, report=False)
        rehearsal.rehearse(model, config, ("fills", "books"))  # Later, as `make demo` waits for the loops above.
        rehearsal.rehearse_formats(Path(folder))
    batches.rehearse()
    out.print("Every loop is compiled")
