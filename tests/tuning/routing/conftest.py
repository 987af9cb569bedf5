from tests.sdk.conftest import server, strict_sdk  # noqa: F401
