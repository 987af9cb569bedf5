"""OpenID Connect's code flow. Authlib checks the state, signature, issuer, audience and nonce."""

import logging
from collections.abc import Iterator, Mapping
from contextlib import contextmanager
from typing import Any

from starlette.requests import Request
from starlette.responses import Response

from oodguard._admin.logins import NotAllowedError
from oodguard._core.settings.server import OidcSettings

log = logging.getLogger(__name__)

CALLBACK = "/oidc-callback"


class Provider:
    def __init__(self, oidc: OidcSettings, public_url: str | None) -> None:
        from authlib.integrations.starlette_client import OAuth

        self._public_url = public_url
        self._client = OAuth().register(
            "provider",
            client_id=oidc.client_id,
            client_secret=oidc.client_secret.get_secret_value(),
            server_metadata_url=f"{oidc.issuer.rstrip('/')}/.well-known/openid-configuration",
            client_kwargs={"scope": oidc.scope, "code_challenge_method": "S256", "timeout": 15},
        )

    async def redirect(self, request: Request) -> Response:
        back = (self._public_url or str(request.base_url)).rstrip("/") + CALLBACK
        with _refusing_on_failure():
            response: Response = await self._client.authorize_redirect(request, back)
        return response

    async def verified_claims(self, request: Request) -> Mapping[str, Any]:
        with _refusing_on_failure():
            token = await self._client.authorize_access_token(request)
            if "id_token" not in token:
                raise ValueError("the provider sent no ID token")
            return dict(token["userinfo"])


@contextmanager
def _refusing_on_failure() -> Iterator[None]:
    # Authlib, its JOSE library and its HTTP client share no base class for their errors.
    try:
        yield
    except Exception as error:
        log.warning("A sign-in through OIDC failed: %s: %.200r", type(error).__name__, str(error))
        raise NotAllowedError(
            "Single sign-on did not succeed. Try again; oodguard's log has the reason."
        ) from None
