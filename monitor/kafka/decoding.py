"""Messages to events. In a topic that must be keyed by agent, a message with another key is set aside."""

import polars as pl

from monitor.agent_names import respelled
from monitor.events import REJECTED, Batch, Kind
from monitor.formats import Decoder
from monitor.formats.parsing.spans import Spans
from monitor.kafka.messages import Messages
from monitor.settings.config import Config

WRONG_KEY = "wrong_key"


class TopicDecoder:
    def __init__(self, kind: Kind, config: Config, keyed: bool = False) -> None:
        self._decoder, self._keyed, self._key_is_agent = Decoder(kind, config), keyed, config.kafka.key_is_agent

    def decode(self, messages: Messages) -> Batch:
        batch = self._decoder.decode(messages.values, messages.where)
        fills = batch.events
        if not (self._keyed and len(fills)):
            return batch
        keys = pl.Series(messages.keys).gather(fills["message"])
        wrong = keys.ne_missing(fills["agent"].cast(pl.Binary)) if self._key_is_agent else keys.is_null()
        if self._key_is_agent and wrong.any():  # A key may spell its agent as the message does.
            not_text = pl.Series(Spans.of(messages.keys).not_utf8()).gather(fills["message"])
            wrong &= respelled(keys.set(not_text, None).cast(pl.String)).ne_missing(fills["agent"])
        if not wrong.any():
            return batch
        # The whole message goes, so that a topic with both parties in each message is not taken for half right.
        wrong = fills["message"].is_in(fills["message"].filter(wrong).implode())
        numbers = fills["message"].filter(wrong).to_numpy()
        rejected = {
            "where": list(map(messages.where, numbers.tolist())),
            "reason": [WRONG_KEY] * len(numbers),
            "why": [
                "it has no key" if key is None else "its key is not the agent of each of its fills"
                for key in keys.filter(wrong)
            ],
            "input": Spans.of(messages.values).shown(numbers),
        }
        return Batch(fills.filter(~wrong), pl.concat([batch.rejected, pl.DataFrame(rejected, REJECTED)]), batch.skipped)
