import http.client
import subprocess
from pathlib import Path

from prometheus_client.parser import text_string_to_metric_families

from tests.support import require

DEPLOY = Path(__file__).parents[2] / "deploy"


def get(port, path, method="GET", host="127.0.0.1", body=None, **headers):
    """The response, with its body as `.text`."""
    connection = http.client.HTTPConnection(host, port, timeout=30)
    try:
        connection.request(method, path, body, headers=headers)
        response = connection.getresponse()
        response.text = response.read().decode()
        return response
    finally:
        connection.close()


def promtool(*arguments, text=None):
    require("promtool", "install Debian's prometheus package")
    done = subprocess.run(["promtool", *map(str, arguments)], input=text, capture_output=True, text=True)
    assert done.returncode == 0, done.stdout + done.stderr


def values(text, name, label=None):
    """A metric's one value, or with `label` its values by that label."""
    samples = [s for family in text_string_to_metric_families(text) for s in family.samples if s.name == name]
    if label is None:
        return sum(sample.value for sample in samples)
    by_label = {sample.labels[label]: sample.value for sample in samples}
    assert len(by_label) == len(samples), f"{name} repeats a {label}"
    return by_label
