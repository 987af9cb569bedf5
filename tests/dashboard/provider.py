"""An OpenID provider on loopback, which signs in whoever `claims` describes."""

import base64
import hashlib
import json
import threading
import time
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer
from urllib.parse import parse_qsl, urlencode, urlsplit

from joserfc import jwt
from joserfc.jwk import ECKey

CLIENT, SECRET = "oodguard", "the-clients-secret"


def new_key():
    return ECKey.generate_key("P-256", {"kid": "1"})


class Provider(ThreadingHTTPServer):
    def __init__(self):
        super().__init__(("127.0.0.1", 0), _Handler)
        self.url = f"http://127.0.0.1:{self.server_port}"
        self.key = self.signing_key = new_key()
        self.claims = {"email": "Ana@example.com", "email_verified": True}
        self.asked, self.user_info = {}, None
        threading.Thread(target=self.serve_forever, args=(0.02,), daemon=True).start()

    def settings(self, **lists):
        return {"issuer": self.url, "client_id": CLIENT, "client_secret": SECRET, **lists}

    def id_token(self):
        now = int(time.time())
        usual = {"iss": self.url, "aud": CLIENT, "sub": "17", "iat": now, "exp": now + 600}
        claims = usual | {"nonce": self.asked["nonce"]} | self.claims
        return jwt.encode({"alg": "ES256", "kid": "1"}, claims, self.signing_key)

    def __exit__(self, *_):
        self.shutdown()
        self.server_close()


class _Handler(BaseHTTPRequestHandler):
    def do_GET(self):
        provider, address = self.server, urlsplit(self.path)
        if address.path == "/authorize":
            provider.asked = asked = dict(parse_qsl(address.query))
            back = urlencode({"code": "the-code", "state": asked["state"]})
            self._reply(302, {}, Location=f"{asked['redirect_uri']}?{back}")
        elif address.path == "/keys":
            self._reply(200, {"keys": [provider.key.as_dict(private=False)]})
        elif address.path == "/userinfo":
            known = provider.user_info and self.headers["authorization"] == "Bearer access"
            self._reply(*(200, provider.user_info) if known else (500, {}))
        else:
            paths = {"authorization_endpoint": "/authorize", "token_endpoint": "/token"}
            paths |= {"issuer": "", "jwks_uri": "/keys"}
            paths |= {} if provider.user_info is None else {"userinfo_endpoint": "/userinfo"}
            described = {name: provider.url + path for name, path in paths.items()}
            self._reply(200, described | {"id_token_signing_alg_values_supported": ["ES256"]})

    def do_POST(self):
        form = dict(parse_qsl(self.rfile.read(int(self.headers["content-length"])).decode()))
        proof = base64.urlsafe_b64encode(hashlib.sha256(form["code_verifier"].encode()).digest())
        client = base64.b64decode(self.headers["authorization"].split()[1]).decode()
        expected = (self.server.asked["code_challenge"], f"{CLIENT}:{SECRET}")
        if (proof.decode().rstrip("="), client) != expected:
            self._reply(400, {"error": "invalid_grant"})
        else:
            token = {"access_token": "access", "token_type": "Bearer"}
            self._reply(200, token | {"id_token": self.server.id_token()})

    def _reply(self, status, body, **headers):
        self.send_response(status)
        for name, value in (headers | {"Content-Type": "application/json"}).items():
            self.send_header(name, value)
        self.end_headers()
        self.wfile.write(json.dumps(body).encode())

    def log_message(self, *_):
        pass
