"""What Blob Storage has beyond the storage contract: identities and signed links."""

import time

import httpx
import jwt
import pytest
from azure.core.credentials import AccessToken
from azure.storage.blob import BlobServiceClient

from tests.support.certificates import certificate_for
from tests.support.servers import Azurite
from wholecut.errors import Unavailable
from wholecut.storage.blob import BlobStorage

pytestmark = pytest.mark.production
TENANT = "00000000-0000-0000-0000-000000000001"


class Identity:
    def get_token(self, *_scopes, **_options):
        now = int(time.time())
        claims = {"aud": "https://storage.azure.com", "iss": f"https://sts.windows.net/{TENANT}/", "oid": TENANT}
        claims |= {"tid": TENANT, "iat": now - 60, "nbf": now - 60, "exp": now + 3600}
        return AccessToken(jwt.encode(claims, "x" * 32), claims["exp"])


def test_an_identity_stores_files_and_signs_read_only_links(tmp_path):
    pem = str(certificate_for("127.0.0.1", tmp_path / "loopback.pem"))
    with Azurite(tmp_path, "--oauth", "basic", "--cert", pem, "--key", pem) as azurite:
        account = f"https://127.0.0.1:{azurite.port}/wholecut"
        storage = BlobStorage(f"{account}/videos", Identity, connection_verify=pem)
        with pytest.raises(Unavailable, match="container does not exist"):
            storage.size("a/file")
        BlobServiceClient(account, Identity(), connection_verify=pem).create_container("videos")
        storage.write("a/file", [b"0123456789"])
        assert b"".join(storage.read("a/file")) == b"0123456789"

        # Azurite cannot verify this SDK's form of a delegated signature, so the link is read and not followed.
        link = httpx.URL(storage.signed_url("a/file", "video/mp4", 60))
        assert link.path == "/wholecut/videos/a/file"
        assert [link.params[name] for name in ("sp", "sr", "skoid")] == ["r", "b", TENANT]
        assert link.params["se"] < link.params["ske"]
    with pytest.raises(Unavailable):
        storage.size("a/file")


def test_a_link_opens_one_file_for_reading_until_it_expires(azurite):
    storage = BlobStorage(azurite.new_container(), Identity)
    storage.write("a/file", [b"0123456789"])
    storage.write("a/other", [b"secret"])
    http, link = httpx.Client(trust_env=False), storage.signed_url("a/file", "video/mp4", 60)

    response = http.get(link, headers={"Range": "bytes=2-4"})

    assert (response.content, response.headers["Content-Type"]) == (b"234", "video/mp4")
    assert http.get(link.replace("a/file", "a/other")).status_code == 403
    assert http.delete(link).status_code == 403
    assert http.get(storage.signed_url("a/file", "video/mp4", -60)).status_code == 403
