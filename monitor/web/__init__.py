"""One set of views, shown as a replay's report, a model's report and a live page.

Results go into a `Digest`, which summarises them in bounded memory. `Parts` turns that into named pieces of JSON,
which a report packs into its file and the live page serves. The scripts in `assets/` draw them.
"""

from monitor.web.files import write_model_report, write_replay_report
from monitor.web.live import LivePage

__all__ = ["LivePage", "write_model_report", "write_replay_report"]
