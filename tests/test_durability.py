"""The scenarios of `benchmarks.durability`, in short form."""

import os
from dataclasses import replace

import pytest

from benchmarks import durability
from benchmarks.durability import Audit, Service, Size
from benchmarks.durability_client import planned
from tests import traffic

pytestmark = [pytest.mark.slow, pytest.mark.xdist_group("durability")]

SHORT = Size(calls=800, outage_seconds=1, kills=1)


@pytest.fixture(scope="module")
def rig(tmp_path_factory):
    """One server and one worker for all, as starting them is most of the cost."""
    with pytest.MonkeyPatch.context() as patch:
        # A module's fixture is set up before `home` hides the developer's own settings.
        for name in [name for name in os.environ if name.startswith("OODGUARD_")]:
            patch.delenv(name)
        with durability.open_rig(tmp_path_factory.mktemp("durability")) as opened:
            yield opened


@pytest.mark.parametrize(("scenario", "over_http"), durability.SCENARIOS)
def test_no_returned_call_is_lost_or_doubled(rig, scenario, over_http):
    audit = scenario(Service(rig, scenario.__name__, over_http=over_http), SHORT)
    assert audit.sessions > 0
    assert audit.row("").met, audit


def test_the_audit_sees_each_kind_of_fault(rig):
    service = Service(rig, "faulty", over_http=False)
    (rig.folder / service.app).write_text("0\n8\n1\n9\n3\n11\n")
    lacks_a_result = replace(planned(9), history=planned(9).history[:-1])
    calls = [planned(0), planned(0), planned(1), lacks_a_result, planned(3)]
    traffic.store(rig.workspace, [*calls, replace(planned(11), session="other")], service.app)
    assert service.audit() == Audit(6, lost=1, doubled=1, altered=1, sessions=2, broken=1)
