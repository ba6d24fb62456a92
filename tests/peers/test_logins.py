"""Ordinary web servers and clouds, and who requests to them are signed as."""

import base64
import json
import re
import sys
import time
from email.utils import formatdate
from pathlib import Path
from urllib.parse import parse_qs

import numpy as np
import pytest
import requests
import xarray as xr
from conftest import evaluate, keys, rhain
from web import Files, serving

DATA = xr.Dataset({"v": (("y", "x"), np.arange(24.0).reshape(4, 6))})
TOTAL = 276


@pytest.fixture(autouse=True)
def files(in_empty_folder):
    Path("b").mkdir()
    DATA.to_netcdf("b/a.nc")
    DATA.to_zarr("b/v2.zarr", zarr_format=2, encoding={"v": {"chunks": (2, 6)}})
    DATA.to_zarr("b/v3.zarr", encoding={"v": {"chunks": (1, 3), "shards": (2, 6)}})


class Streaming(Files):
    def reply(self, status, body=b"", headers=None):
        self.send_response(status)
        for name, value in ({"Transfer-Encoding": "chunked"} | (headers or {})).items():
            self.send_header(name, value)
        self.end_headers()
        if self.command != "HEAD":
            self.wfile.write(b"%x\r\n%b\r\n" % (len(body), body) * bool(body) + b"0\r\n\r\n")


class StreamingWhole(Streaming):
    def do_GET(self):
        del self.headers["Range"]
        super().do_GET()


class NoHead(Files):
    def do_HEAD(self):
        self.reply(405)


class Forbidding(Files):
    def reply(self, status, *rest):
        super().reply(403 if status == 404 else status, *rest)


@pytest.mark.parametrize("handler", [Streaming, StreamingWhole, NoHead, Forbidding])
@pytest.mark.parametrize("name", ["a.nc", "v2.zarr", "v3.zarr"])
def test_every_kind_of_server_gives_every_kind_of_data(tmp_path, handler, name):
    with serving(tmp_path, handler) as server:
        assert evaluate(f'open("{server.url}/b/{name}").v.sum()') == TOTAL


@pytest.mark.parametrize("lost", ["v2.zarr/v/1.0", "v2.zarr/v/.zattrs", "v3.zarr/v/c/1/0"])
def test_what_is_forbidden_never_passes_for_what_was_left_out(tmp_path, lost):
    Path("b", lost).unlink()
    with serving(tmp_path, Forbidding) as server:
        assert "403" in rhain("eval", f'open("{server.url}/b/{lost[:7]}").v.sum()', code=1).stderr


def test_checksums_tell_that_a_forbidden_chunk_was_left_out(tmp_path):
    rhain("eval", 'let v = open("b/a.nc").v; v.where(v < 12).to_zarr("own.zarr", #{chunks: #{y: 2}})')
    with serving(tmp_path, Forbidding) as server:
        assert evaluate(f'open("{server.url}/own.zarr").v.max()') == 11


@pytest.mark.parametrize("pause", [lambda: "2", lambda: formatdate(time.time() + 3, usegmt=True)])
def test_a_busy_server_is_left_alone_as_long_as_it_asks(tmp_path, pause):
    asked = []

    class Busy(Files):
        def do_GET(self):
            asked.append(time.monotonic())
            super().do_GET() if len(asked) > 1 else self.reply(503, headers={"Retry-After": pause()})

    with serving(tmp_path, Busy) as server:
        assert evaluate(f'open("{server.url}/b/a.nc").v.sum()') == TOTAL
    assert asked[1] - asked[0] > 1.9


def test_a_login_by_redirects_cookies_and_netrc(tmp_path):
    heard = []

    class Login(Files):
        def do_GET(self):
            heard.append(self.headers["Cookie"])
            if self.headers["Authorization"] != "Basic " + base64.b64encode(b"me:secret-word").decode():
                return self.reply(401)
            self.reply(302, headers={"Location": f"{archive.url}/back"})

    class Archive(Files):
        def do_GET(self):
            assert self.headers["Authorization"] is None
            if self.path == "/back":
                return self.reply(302, headers={"Location": "/b/a.nc", "Set-Cookie": "session=in; Path=/"})
            if "session=in" in self.headers.get("Cookie", ""):
                return super().do_GET()
            self.reply(302, headers={"Location": login.url.replace("127.0.0.1", "localhost"), "Set-Cookie": "a=1"})

    Path("netrc").write_text("machine localhost login me password secret-word\ndefault login me password other\n")
    with serving(tmp_path, Archive) as archive, serving(tmp_path, Login) as login:
        for source in f'"{archive.url}/b/a.nc"', f'download("{archive.url}/b/a.nc", "copy.nc")':
            assert evaluate(f"open({source}).v.sum()", {"NETRC": "netrc"}) == TOTAL
        unsigned = f'open("{archive.url}/b/a.nc", #{{credentials: "unsigned"}})'
        assert "401" in rhain("eval", unsigned, env={"NETRC": "netrc"}, code=1).stderr
    assert set(heard) == {None}


@pytest.mark.parametrize("call", ['open("{}")', 'download("{}", "a.nc")', 'http("{}")'])
@pytest.mark.parametrize("status", [403, 302])
def test_an_unaccepted_licence_is_named_with_its_link(tmp_path, call, status):
    class Archive(Files):
        def do_GET(self):
            link = f"{self.server.url}/approve_app?client_id=abc&state=secret-word"
            self.reply(status, json.dumps({"resolution_url": link}).encode(), {"Location": link})

    with serving(tmp_path, Archive) as server:
        assert "approve_app?client_id=abc" in rhain("eval", call.format(f"{server.url}/a.nc"), code=1).stderr


class Amazon(Files):
    """S3 in eu-west-1, and a token service that names its keys after the role and the caller."""

    def signer(self):
        found = re.search("Credential=(.*?)/.*?/(.*?)/", self.headers.get("Authorization", ""))
        return found.groups() if found else ("nobody", "eu-west-1")

    def do_GET(self):
        if self.signer()[1] != "eu-west-1":
            return self.reply(400, headers={"x-amz-bucket-region": "eu-west-1"})
        self.server.signers.add(self.signer()[0])
        super().do_GET()

    do_HEAD = do_GET

    def do_POST(self):
        form = parse_qs(self.rfile.read(int(self.headers["Content-Length"])).decode())
        name = "-".join(
            [*form["RoleArn"], *form.get("ExternalId", []), *form.get("WebIdentityToken", self.signer()[:1])]
        )
        self.reply(200, f"<AccessKeyId>{name}</AccessKeyId><SecretAccessKey>secret-word</SecretAccessKey>".encode())


PROFILES = f"""
[default]
  aws_access_key_id = plain
  aws_secret_access_key = secret-word
[profile program]
credential_process = "{sys.executable}" -c "print(open('keys.json').read())"
[profile role]
role_arn = reader
external_id = x
source_profile = default
[profile chain]
role_arn = second
source_profile = program
[profile web]
role_arn = pod
web_identity_token_file = token
[profile sso]
sso_start_url = https://example.org
[profile behind_sso]
role_arn = reader
source_profile = sso
[profile mfa]
role_arn = reader
source_profile = default
mfa_serial = 1
[profile circle]
role_arn = reader
source_profile = circle
[profile machine]
role_arn = reader
credential_source = Ec2InstanceMetadata
[profile broken]
credential_process = echo secret-word
"""


@pytest.mark.parametrize(
    "profile, signer, refusal",
    [
        ("default", "plain", None),
        ("program", "me", None),
        ("role", "reader-x-plain", None),
        ("chain", "second-me", None),
        ("web", "pod-jwt", None),
        ("sso", None, "SSO"),
        ("behind_sso", None, "SSO"),
        ("mfa", None, "MFA"),
        ("circle", None, "circle"),
        ("machine", None, "RHAIN_INSTANCE_CREDENTIALS"),
        ("broken", None, "credential_process"),
    ],
)
def test_a_profile_signs_as_itself_or_not_at_all(tmp_path, profile, signer, refusal):
    Path("config").write_text(PROFILES)
    Path("keys.json").write_text(json.dumps({"Version": 1, "AccessKeyId": "me", "SecretAccessKey": "secret-word"}))
    Path("token").write_text("jwt\n")
    with serving(tmp_path, Amazon) as server:
        server.signers = set()
        env = {"AWS_ENDPOINT_URL": server.url, "AWS_CONFIG_FILE": "config", "AWS_PROFILE": profile}
        done = rhain("eval", 'open("s3://b/a.nc").v.sum()', env=env, code=int(not signer))
    assert server.signers == {signer} - {None}
    assert (refusal or "") in done.stderr


def test_a_real_server_takes_the_keys_of_a_program_and_a_signature_for_another_region(s3, tmp_path):
    class Moved(Files):
        def do_GET(self):
            if "/us-east-1/" not in self.headers["Authorization"]:
                return self.reply(301, headers={"x-amz-bucket-region": "us-east-1"})
            reply = requests.get(s3.url + self.path, headers=dict(self.headers))
            self.reply(reply.status_code, reply.content, {"Content-Range": reply.headers.get("Content-Range", "")})

    s3.upload("b", "mine", "logins")
    Path("keys.json").write_text(json.dumps(keys("me")))
    Path("config").write_text("[default]\ncredential_process = cat keys.json\n")
    with serving(tmp_path, Moved) as server:
        env = {"AWS_ENDPOINT_URL": server.url, "AWS_CONFIG_FILE": "config"}
        assert evaluate('open("s3://mine/logins/a.nc").v.sum()', env) == TOTAL


def test_a_public_bucket_at_google_is_read_and_listed(s3):
    """Google's XML interface is that of S3."""
    s3.upload("b", "public", "google")
    for name in "a.nc", "*.nc", "v2.zarr":
        assert evaluate(f'open("gs://public/google/{name}").v.sum()', {"STORAGE_EMULATOR_HOST": s3.url}) == TOTAL


@pytest.mark.parametrize(
    "scheme, env, sign",
    [
        ("gs", {}, ""),
        ("az", {}, ""),
        ("az", {"AZURE_STORAGE_ACCOUNT_KEY": "a2V5"}, "SharedKey us:"),
        ("az", {"AZURE_STORAGE_SAS_TOKEN": "?sv=1&sig=secret-word"}, "sv=1&sig=secret-word"),
    ],
)
def test_other_clouds_get_only_the_credentials_that_were_given(tmp_path, scheme, env, sign):
    signs = set()

    class Cloud(Files):
        def do_GET(self):
            signs.add(self.headers.get("Authorization", "")[:13] + self.path.partition("?")[2])
            super().do_GET()

    with serving(tmp_path, Cloud) as server:
        env |= {
            "STORAGE_EMULATOR_HOST": server.url,
            "AZURE_STORAGE_CONNECTION_STRING": f"AccountName=us;BlobEndpoint={server.url}",
        }
        assert evaluate(f'open("{scheme}://b/a.nc").v.sum()', env) == TOTAL
        Path("sum.rhai").write_text(f'open("{scheme}://b/a.nc")')
        assert f"--allow-read {scheme}://b/a.nc" in rhain("run", "sum.rhai", env=env, code=1).stderr
    assert signs == {sign}
