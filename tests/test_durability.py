"""The scenarios of `benchmarks.durability`, in short form."""

import os

import pytest

from benchmarks import durability
from benchmarks.durability import Audit, Service, Size
from oodguard import Trace
from tests import traffic

pytestmark = [pytest.mark.slow, pytest.mark.xdist_group("durability")]

SHORT = Size(calls=1_500, outage_seconds=1, kills=1)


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
    assert audit.returned > 0
    assert (audit.lost, audit.doubled) == (0, 0)


def test_the_audit_sees_a_loss_and_a_double(rig):
    service = Service(rig, "faulty", over_http=False)
    (rig.folder / service.app).write_text("kept\nlost\n")
    traffic.store(rig.workspace, [Trace(prompt="kept")] * 2, service.app)
    assert service.audit() == Audit(returned=2, lost=1, doubled=1)
