import re
import shutil
import subprocess
from pathlib import Path

import pytest
import yaml
from fastapi.testclient import TestClient

from oodguard._server.api import create_api

RULES = Path(__file__).parents[2] / "deploy" / "prometheus-rules.yml"


def test_promtool_accepts_the_rules():
    promtool = shutil.which("promtool") or pytest.skip("needs promtool")
    assert "SUCCESS" in subprocess.check_output([promtool, "check", "rules", RULES], text=True)


def test_the_rules_use_metrics_that_exist(workspace):
    metrics = TestClient(create_api(workspace), workspace.settings.server.url).get("/metrics").text
    used = set(re.findall(r"oodguard_\w+", RULES.read_text()))
    assert used
    assert used <= set(re.findall(r"# TYPE (\w+)", metrics))


@pytest.mark.parametrize(
    ("losses", "scraped", "fires"),
    [
        pytest.param("0x24 3x5", "1x30", True, id="the first loss"),
        pytest.param("_x24 3x6", "1x30", True, id="a new app that starts with one"),
        pytest.param("3x30", "1x30", False, id="an old loss"),
        pytest.param("_x24 3x6", "_x24 1x6", False, id="an old loss, when scraping starts"),
    ],
)
def test_a_loss_of_calls_is_seen_once(tmp_path, losses, scraped, fires):
    promtool = shutil.which("promtool") or pytest.skip("needs promtool")
    labels = {"app": "shop", "reason": "spool_full"}
    dropped = 'oodguard_sdk_dropped_calls_total{instance="a", app="shop", reason="spool_full"}'
    series = {dropped: losses, 'oodguard_build_info{instance="a"}': scraped}
    alert = {
        "exp_labels": labels | {"severity": "ticket"},
        "exp_annotations": {"summary": "The SDK in shop is losing calls: spool_full."},
    }
    check = {"eval_time": "28m", "alertname": "OodguardLosingCalls", "exp_alerts": [alert] * fires}
    test = {
        "interval": "1m",
        "input_series": [{"series": name, "values": values} for name, values in series.items()],
        "alert_rule_test": [check],
    }
    (tmp_path / "test.yml").write_text(yaml.dump({"rule_files": [str(RULES)], "tests": [test]}))
    subprocess.run([promtool, "test", "rules", tmp_path / "test.yml"], check=True)
