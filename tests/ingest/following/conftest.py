from tests.connectors.conftest import quick_polls

__all__ = ["quick_polls"]
