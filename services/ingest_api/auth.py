"""Who is calling, and what they may do."""

import json
from dataclasses import dataclass
from typing import Any

import jwt
from cryptography.hazmat.primitives.asymmetric.rsa import RSAPublicKey
from cryptography.hazmat.primitives.serialization import load_pem_public_key

from services.ingest_api.problems import Problem
from wholecut.errors import Misconfigured
from wholecut.keys import development_key
from wholecut.settings import Settings


@dataclass(frozen=True)
class Caller:
    owner: str
    permissions: frozenset[str]

    @property
    def is_operator(self) -> bool:
        return "ops" in self.permissions

    def may_see(self, owner: str) -> bool:
        return self.is_operator or owner == self.owner


class Verifier:
    def __init__(self, settings: Settings) -> None:
        self._settings = settings
        self._key = _public_key(settings)

    def caller(self, token: str | None) -> Caller:
        settings = self._settings
        if not token:
            raise _unauthorized("missing_token", "Send a token in an `Authorization: Bearer` header.")
        try:
            claims = jwt.decode(
                token,
                self._key,
                ["RS256"],
                {"require": ["iss", "aud", "exp", settings.owner_claim], "verify_iat": False},
                audience=settings.jwt_audience,
                issuer=settings.jwt_issuer,
            )
        except jwt.ExpiredSignatureError:
            raise _unauthorized("token_expired", "The token has expired. Get a new one.") from None
        except jwt.InvalidTokenError as error:
            raise _unauthorized("invalid_token", f"The token is not valid: {error}.") from None
        caller = Caller(
            owner=json.dumps([claims["iss"], claims[settings.owner_claim]]),
            permissions=_words(claims.get(settings.permissions_claim)),
        )
        if not caller.permissions & {"orders", "ops"}:
            raise Problem(403, "forbidden", f"The token's `{settings.permissions_claim}` claim must include `orders`.")
        return caller


def _public_key(settings: Settings) -> RSAPublicKey:
    if not settings.jwt_public_key:
        return development_key(settings).public_key()
    try:
        key = load_pem_public_key(settings.jwt_public_key.encode())
    except ValueError:
        key = None
    if not isinstance(key, RSAPublicKey):
        raise Misconfigured("WHOLECUT_JWT_PUBLIC_KEY must be an RSA public key in PEM.")
    return key


def _words(claim: Any) -> frozenset[str]:
    """OAuth gives a string with spaces, and Entra ID a list."""
    return frozenset(map(str, claim) if isinstance(claim, list) else str(claim or "").split())


def _unauthorized(code: str, detail: str) -> Problem:
    return Problem(401, code, detail, {"WWW-Authenticate": "Bearer"})
