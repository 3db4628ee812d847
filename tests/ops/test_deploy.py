"""What can be checked of deploy/ without running anything."""

import json
import os
import re
import shlex
import subprocess

import pytest
import yaml

from monitor.settings.config import load_config
from tests.ops.support import DEPLOY, promtool
from tests.support import monitor, require


def compose(token):
    program = require("docker-compose", "install Compose 2 or later, such as conda-forge's docker-compose")
    command = [program, "-f", DEPLOY / "compose.yaml", "config", "--format", "json"]
    return subprocess.run(command, capture_output=True, text=True, env=os.environ | {"MONITOR_TOKEN": token})


@pytest.fixture(scope="module")
def services():
    done = compose("a-token")
    assert done.returncode == 0, done.stderr
    return json.loads(done.stdout)["services"]


def test_every_rule_has_a_case_in_which_it_fires_and_they_pass():
    folder = DEPLOY / "prometheus"
    promtool("check", "config", "--syntax-only", folder / "prometheus.yml")
    promtool("test", "rules", folder / "rules_test.yml")
    groups = yaml.safe_load((folder / "rules.yml").read_text())["groups"]
    tests = yaml.safe_load((folder / "rules_test.yml").read_text())["tests"]
    firing = {case["alertname"] for test in tests for case in test["alert_rule_test"] if case.get("exp_alerts")}
    assert firing == {rule["alert"] for group in groups for rule in group["rules"]}


def test_compose_needs_a_token():
    done = compose("")
    assert done.returncode
    assert "MONITOR_TOKEN" in done.stderr


def test_compose_publishes_only_grafana_on_loopback_and_mounts_what_exists(services):
    ports = {name: port["host_ip"] for name, service in services.items() for port in service.get("ports", ())}
    assert ports == {"grafana": "127.0.0.1"}
    mounts = [mount for service in services.values() for mount in service.get("volumes", ())]
    assert all((DEPLOY / mount["source"]).is_dir() for mount in mounts if mount["type"] == "bind")


def test_the_commands_in_compose_take_their_options(services):
    script = [shlex.split(line)[1:] for line in services["prepare"]["command"][0].splitlines()]
    for arguments in (*script, services["feed"]["command"], services["monitor"]["command"]):
        monitor(*arguments, "--help")  # An unknown option is an error even so.


def test_the_image_compiles_its_loops_for_a_named_processor_and_reads_them_from_the_package():
    text = (DEPLOY / "Dockerfile").read_text()
    assert text.rindex("NUMBA_CPU_FEATURES") < text.index("monitor compile") < text.index("USER 57439")
    assert "NUMBA_CACHE_DIR" not in text  # With it, only that folder would be read.


def test_the_image_compose_and_prometheus_agree_on_port_and_token(services, monkeypatch):
    image = dict(re.findall(r"(MONITOR_\w+)=(\S+)", (DEPLOY / "Dockerfile").read_text()))
    for name, value in (image | services["monitor"]["environment"]).items():
        monkeypatch.setenv(name, value)
    config = load_config()
    (job,) = yaml.safe_load((DEPLOY / "prometheus/prometheus.yml").read_text())["scrape_configs"]
    assert config.kafka.bootstrap_servers in services["kafka"]["environment"]["KAFKA_ADVERTISED_LISTENERS"]
    assert config.service.port == job["dns_sd_configs"][0]["port"]
    assert str(config.service.token_file) == job["authorization"]["credentials_file"]
    for name in ("monitor", "prometheus"):
        assert [secret["source"] for secret in services[name]["secrets"]] == [config.service.token_file.name]
