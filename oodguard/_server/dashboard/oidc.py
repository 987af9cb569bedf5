"""OpenID Connect's code flow. Authlib checks the state, signature, issuer, audience and nonce."""

import logging
from collections.abc import Iterator, Mapping
from contextlib import contextmanager
from typing import Any

from starlette.requests import Request
from starlette.responses import Response

from oodguard._admin.logins import VERIFIED_BY, NotAllowedError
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
            return _joined(token["userinfo"], await self._user_info(token))

    async def _user_info(self, token: Mapping[str, Any]) -> Mapping[str, Any]:
        """Many providers leave groups and addresses out of the ID token, and tell them here."""
        if "userinfo_endpoint" not in await self._client.load_server_metadata():
            return {}
        try:
            return dict(await self._client.userinfo(token=token))
        except Exception as error:
            # The ID token alone can only give a lower role, and may be enough at 3 am.
            log.warning("OIDC's UserInfo failed: %s: %.200r", type(error).__name__, str(error))
            return {}


def _joined(signed: Mapping[str, Any], told: Mapping[str, Any]) -> Mapping[str, Any]:
    if told and told.get("sub") != signed["sub"]:
        raise ValueError("UserInfo describes another subject than the ID token")
    if "email" in signed and told.get("email") != signed["email"]:
        # What one says of its address must not vouch for the other's.
        told = {name: value for name, value in told.items() if name not in VERIFIED_BY}
    elif "email" not in signed:
        signed = {name: value for name, value in signed.items() if name not in VERIFIED_BY}
    return {**told, **signed}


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
