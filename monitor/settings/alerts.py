from datetime import date

from pydantic import ConfigDict, Field, field_validator

from monitor.settings.base import Section


class AlertSettings(Section):
    """When an agent's change is announced."""

    model_config = ConfigDict(coerce_numbers_to_str=True)  # YAML reads an agent named 386 as a number.

    budget: float = Field(5.0, ge=0.01, le=100)
    """Alerts of any kind per 1,000 windows that you are ready to read. Changing it needs no new training."""
    muted: dict[str, date] = Field(default_factory=dict)
    """Agents whose alerts are recorded but not announced, each with the last day: `{"386": 2027-03-31}`."""

    @field_validator("muted")
    @classmethod
    def _respelled(cls, muted: dict[str, date]) -> dict[str, date]:
        if not muted:
            return muted
        from monitor.agent_names import respelled_name  # polars is slow to import.

        return {respelled_name(agent): day for agent, day in muted.items()}
