"""Look-alikes and notices of running workers.

`survey_once` gives the look-alikes, and the silences and successors. Liquidations and losses are on a topic:
`OutputReader` gives them as `notices`.
"""

from monitor.analysis.linking import LOOK_ALIKES, Linking
from monitor.kafka.clients import connect
from monitor.kafka.clients.protocol import Client
from monitor.kafka.messages import TopicPartition
from monitor.kafka.roster import Workers, follow_workers
from monitor.model import Model
from monitor.notices.census import Census, Survey, Told, survey
from monitor.notices.presence import HOUR
from monitor.notices.schema import NOTICES
from monitor.settings.config import Config


def survey_workers(
    client: Client, workers: Workers, model: Model | None, config: Config, told: Told
) -> tuple[Survey, int]:
    """With the market's time that it holds for. An agent whose fills are still unread is not silent."""
    censuses = [roster.census() for roster in workers.rosters]
    read = {TopicPartition(at.topic, n): at.offset for n, at in enumerate(workers.checkpoints) if at}
    behind = {tp.partition for tp, end in client.offsets(read, "end").items() if read[tp] < end}
    reached = [each.now for n, each in enumerate(censuses) if n in behind or not workers.checkpoints[n]]
    census, linking = Census.joined(censuses), model.behavior.linking if model and model.behavior else Linking()
    before = min(reached) // HOUR if reached else None
    return survey(census, linking, config, told, before), min([census.now, *reached])


def survey_once(name: str, model: Model | None, config: Config, told: Told | None = None) -> Survey:
    """Empty if the workers have no state."""
    with connect(config.kafka) as client:
        if workers := next(follow_workers(client, name)):
            return survey_workers(client, workers, model, config, told or Told())[0]
    return Survey(LOOK_ALIKES.to_frame(), NOTICES.to_frame())
