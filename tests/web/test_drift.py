"""Drift in a running service: on the page, in the metrics, and in the alert rules."""

import re
import subprocess
from pathlib import Path

import pytest
import yaml

from harness.processes import eventually
from harness.servers import program
from myopolar.domain.drift import SHARES
from tests.sites import request_of
from tests.web.rooms import assert_accessible, person, text_of

RULES = Path(__file__).parents[2] / "docker/prometheus/rules.yml"
CAMERA = "<b>Gamma</b> & One"


def promtool(*arguments, given=None):
    command = [program("promtool", "prometheus"), *arguments]
    done = subprocess.run(command, input=given, capture_output=True, text=True)
    assert done.returncode == 0, done.stdout + done.stderr


@pytest.fixture(scope="module")
def metrics(blinded):
    sender = blinded.client("submit")
    for _ in range(30):
        sender.post("/classify", json=request_of(camera=CAMERA)).raise_for_status()
    counted = re.compile(f'drift_map_distance_percent{{camera="{CAMERA}".*lost_batches_total', re.S)

    def scrape():
        text = sender.get("/metrics").text
        return counted.search(text * 2) and text

    return eventually(scrape)


def test_the_rules_pass_their_checks_and_each_alert_is_seen_to_fire():
    tests = RULES.with_name("rules.test.yml")
    promtool("check", "rules", RULES)
    promtool("test", "rules", tests)
    checks = (
        c for test in yaml.safe_load(tests.read_text())["tests"] for c in test["alert_rule_test"]
    )
    fired = {check["alertname"] for check in checks if "exp_alerts" in check}
    assert fired == set(re.findall(r"alert: (\w+)", RULES.read_text()))


def test_every_metric_and_label_that_the_rules_name_is_served(metrics):
    groups = yaml.safe_load(RULES.read_text())["groups"]
    said = " ".join(rule["expr"] for group in groups for rule in group["rules"])
    named = set(re.findall(r"(?<!:)\bmyopolar_\w+", said))
    assert len(named) >= 8
    assert named <= set(re.findall(r"^# TYPE (\w+)", metrics, re.M))
    recorded = {rule.get("record") for group in groups for rule in group["rules"]}
    assert set(re.findall(r"\w+:\w+:\w+", said)) <= recorded
    for measures in re.findall(r'measure=~?"(.*?)"', said):
        assert set(measures.split("|")) <= set(SHARES)
    for label in ("camera", "measure", "months_ago", "origin", "worker"):
        assert (label in said, f'{label}="' in metrics) == (True, True)


def test_the_page_shows_drift_and_keeps_verdicts_from_a_blinded_reader(blinded, metrics, browse):
    page = browse(blinded, "admin", width=820)
    page.goto("/room/performance")
    row = page.get_by_role("region", name=CAMERA).locator("tbody tr").inner_text().split()
    assert row[2:7] == ["30", "0%", "0%", "100%", "0%"]
    assert_accessible(page)
    seen = text_of(person(blinded, "read").get("/room/performance")).partition("Drift, by")[2]
    assert ("Typical map" in seen, "Abnormal" in seen, "100%" in seen) == (True, False, False)
    assert 'measure="abnormal"' in metrics
    assert 'measure="abnormal"' not in blinded.client("read").get("/metrics").text
