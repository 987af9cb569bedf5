import re
import shutil
import subprocess
from pathlib import Path

import pytest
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
