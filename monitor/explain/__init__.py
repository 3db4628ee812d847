"""`monitor explain`: the story of one agent, and the evidence for one alert."""
