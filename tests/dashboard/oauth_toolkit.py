"""Django OAuth Toolkit as an OpenID provider, with Ana signed in and thin ID tokens.

python -m tests.dashboard.oauth_toolkit PORT DASHBOARD_URL
"""

import sys
from wsgiref.simple_server import make_server

from django.conf import settings
from django.core.management import call_command
from django.core.wsgi import get_wsgi_application
from django.urls import include, path
from joserfc.jwk import RSAKey

from tests.dashboard.provider import CLIENT, SECRET

port, dashboard = sys.argv[1:]
settings.configure(
    SECRET_KEY="only for a test",
    ALLOWED_HOSTS=["127.0.0.1"],
    ROOT_URLCONF="__main__",
    DATABASES={"default": {"ENGINE": "django.db.backends.sqlite3", "NAME": ":memory:"}},
    INSTALLED_APPS=["django.contrib.auth", "django.contrib.contenttypes", "oauth2_provider"],
    MIDDLEWARE=["__main__.signed_in"],
    PASSWORD_HASHERS=["django.contrib.auth.hashers.MD5PasswordHasher"],
    OAUTH2_PROVIDER={
        "OIDC_ENABLED": True,
        "OIDC_RSA_PRIVATE_KEY": RSAKey.generate_key(2048).as_pem(private=True).decode(),
        "OAUTH2_VALIDATOR_CLASS": "__main__.Validator",
        "SCOPES": {"openid": "", "email": "", "groups": ""},
    },
)


def signed_in(respond):
    def middleware(request):
        request.user = ana
        return respond(request)

    return middleware


site = get_wsgi_application()

# Django's models can be imported only once it is set up.
from django.contrib.auth.models import User  # noqa: E402
from oauth2_provider.models import Application  # noqa: E402
from oauth2_provider.oauth2_validators import OAuth2Validator  # noqa: E402


class Validator(OAuth2Validator):
    def get_userinfo_claims(self, request):
        told = {"email": request.user.email, "email_verified": True, "groups": ["sre"]}
        return super().get_userinfo_claims(request) | told


urlpatterns = [path("o/", include("oauth2_provider.urls"))]
call_command("migrate", verbosity=0)
ana = User.objects.create(username="ana", email="ana@example.com")
Application.objects.create(
    client_id=CLIENT,
    client_secret=SECRET,
    client_type="confidential",
    authorization_grant_type="authorization-code",
    algorithm="RS256",
    redirect_uris=f"{dashboard}/oidc-callback",
    skip_authorization=True,
)
with make_server("127.0.0.1", int(port), site) as server:
    print("ready", flush=True)  # noqa: T201
    server.serve_forever()
