"""The tests' S3 server, behind a proxy that answers as AWS would."""

import base64
import hashlib
import json
from types import SimpleNamespace

import boto3
import pytest
import trustme

from dku_ray_ml.errors import StorageError
from dku_ray_ml.spec.locations import Location, Source
from dku_ray_ml.storage.credentials import Credentials, FetchingKeyring
from dku_ray_ml.storage.s3.ambient import ambient_location
from dku_ray_ml.storage.s3.client import new_client
from dku_ray_ml.storage.s3.renewing_client import renewing_client
from dku_ray_ml.storage.s3.store import S3Store
from dku_ray_ml.table.sources.listing import data_files
from tests.support.proxy import QuietHandler, proxy, serving

KMS_DENIAL = (
    "User: arn:aws:sts::123456789012:assumed-role/test/ray-ml is not authorized to perform: kms:Decrypt on resource: "
    "arn:aws:kms:eu-west-1:123456789012:key/1234 because no identity-based policy allows the kms:Decrypt action"
)


def aws_error(status, code, message):
    return status, f"<Error><Code>{code}</Code><Message>{message}</Message><RequestId>1</RequestId></Error>".encode()


def access(bucket, endpoint, fetches=None):
    """A store's arguments. Each fetch of credentials is noted in `fetches`."""

    def fetch():
        (fetches if fetches is not None else []).append(1)
        return Credentials(*bucket.server.keys.values())

    return (
        Location(url=bucket.url("out"), endpoint=endpoint, region="us-east-1"),
        "own",
        FetchingKeyring({"own": fetch}),
    )


@pytest.fixture
def certificate(tmp_path):
    authority = trustme.CA()
    authority.cert_pem.write_to_path(tmp_path / "authority.pem")
    authority.issue_cert("127.0.0.1").private_key_and_cert_chain_pem.write_to_path(tmp_path / "server.pem")
    return tmp_path / "server.pem"


def test_a_bucket_with_object_lock_takes_objects_and_parts(bucket, tmp_path):
    sums = []

    def locked(request):
        if request.command == "PUT":
            sums.append(request.headers["Content-MD5"])
            return None if sums[-1] else aws_error(400, "InvalidRequest", "Content-MD5 OR x-amz-checksum- is required")
        return None

    (tmp_path / "file").write_bytes(b"three")
    with proxy(bucket.server.endpoint, locked) as endpoint:
        store = S3Store(*access(bucket, endpoint))
        store.write("a", b"one")
        upload = store.begin_upload("b")
        store.complete_upload("b", upload, [store.put_part("b", upload, 1, b"two")])
        renewing_client(*access(bucket, endpoint)).upload_file(str(tmp_path / "file"), bucket.name, "out/c")

    contents = [bucket.get(f"out/{name}") for name in "abc"]
    assert contents == [b"one", b"two", b"three"]
    assert sums == [base64.b64encode(hashlib.md5(content).digest()).decode() for content in contents]


@pytest.mark.parametrize(
    ("code", "message", "remedy", "renewals"),
    [
        ("InvalidObjectState", "The operation is not valid for the object's storage class", "Restore it", 0),
        ("RequestTimeTooSkewed", "The difference between the request time and the current time", "clock is wrong", 0),
        ("AccessDenied", KMS_DENIAL, "the key's own policy", 1),
        ("AccessDenied", "Access Denied for {secret}", "requester-pays", 1),
    ],
)
def test_each_kind_of_403_keeps_its_message_and_gets_its_remedy(code, message, remedy, renewals, bucket):
    fetches, secret = [], bucket.server.keys["aws_secret_access_key"]

    with (
        proxy(bucket.server.endpoint, lambda _: aws_error(403, code, message.format(secret=secret))) as endpoint,
        pytest.raises(StorageError, match=remedy) as raised,
    ):
        S3Store(*access(bucket, endpoint, fetches)).write("a", b"")

    assert message.format(secret="***") in str(raised.value)
    assert len(fetches) == 1 + renewals


def test_a_damaged_tls_record_is_read_again(bucket, certificate, monkeypatch):
    monkeypatch.setenv("AWS_CA_BUNDLE", str(certificate.with_name("authority.pem")))
    bucket.put("out/a", content := bytes(range(256)) * 400)
    faults = [None, "garble"]

    with proxy(bucket.server.endpoint, lambda _: faults.pop(), certificate) as endpoint:
        assert S3Store(*access(bucket, endpoint)).read("a") == content

    assert not faults


def test_an_untrusted_certificate_is_not_tried_again(bucket, certificate, monkeypatch):
    monkeypatch.setattr("dku_ray_ml.storage.s3.store.time", None)

    with (
        proxy(bucket.server.endpoint, lambda _: None, certificate) as endpoint,
        pytest.raises(StorageError, match=r"not trusted.*AWS_CA_BUNDLE"),
    ):
        S3Store(*access(bucket, endpoint)).read("a")


@pytest.mark.parametrize("misses", [2, 1000])
def test_a_missed_lookup_of_the_nodes_role_is_repeated_for_a_while(misses, bucket, monkeypatch):
    asked, (key, secret) = [], bucket.server.keys.values()
    role = {"AccessKeyId": key, "SecretAccessKey": secret, "Token": "", "Expiration": "2999-01-01T00:00:00Z"}

    class Metadata(QuietHandler):
        def answer(self, _):
            asked.append(self.path)
            if len(asked) <= 2 * misses:
                self.reply(429)
            else:
                self.reply(200, json.dumps(role).encode() if self.path.endswith("/node") else b"node")

    bucket.put("out/a", b"one")
    monkeypatch.setattr("dku_ray_ml.storage.s3.store.time", SimpleNamespace(sleep=lambda _: None))
    with serving(Metadata) as address:
        monkeypatch.setenv("AWS_EC2_METADATA_SERVICE_ENDPOINT", address)
        for name in ("AWS_EC2_METADATA_DISABLED", "AWS_ACCESS_KEY_ID", "AWS_SECRET_ACCESS_KEY"):
            monkeypatch.delenv(name)
        store = S3Store(access(bucket, bucket.server.endpoint)[0], "own", FetchingKeyring({}))
        if misses == 2:
            assert store.read("a") == b"one"
        else:
            with pytest.raises(StorageError, match="Give the node a role"):
                store.read("a")


@pytest.mark.parametrize(
    ("endpoint", "style", "start"),
    [
        ("https://store.example", "virtual", "https://data.store.example/a"),
        ("https://store.example", "path", "https://store.example/data/a"),
        ("https://store.example", "auto", "https://store.example/data/a"),
        ("http://127.0.0.1:9", "virtual", "http://127.0.0.1:9/data/a"),
    ],
)
def test_the_configured_addressing_style_is_used(endpoint, style, start, monkeypatch, tmp_path):
    (tmp_path / "config").write_text(f"[default]\nendpoint_url = {endpoint}\ns3 =\n  addressing_style = {style}\n")
    monkeypatch.setenv("AWS_CONFIG_FILE", str(tmp_path / "config"))

    client = new_client(boto3.Session("key", "secret"), ambient_location("s3://data"), 1)

    assert client.generate_presigned_url("get_object", {"Bucket": "data", "Key": "a"}).startswith(start)


@pytest.mark.parametrize("is_restored", [False, True])
def test_an_archived_file_is_named_from_the_listing_unless_it_was_restored(is_restored, bucket):
    bucket.put("out/a.csv", b"x\n1\n")
    bucket.put("out/b.csv", b"x\n2\n")
    etag = bucket.server.s3.head_object(Bucket=bucket.name, Key="out/b.csv")["ETag"]
    item = "<Contents><Key>out/{}.csv</Key><LastModified>2026-01-01T00:00:00Z</LastModified><Size>4</Size>"
    item += f"<ETag>{etag}</ETag><StorageClass>{{}}</StorageClass></Contents>"
    listing = f"<ListBucketResult>{item.format('a', 'STANDARD')}{item.format('b', 'GLACIER')}</ListBucketResult>"

    def archive(request):
        if "list-type" in request.path:
            return 200, listing.encode() if "prefix=out%2F&" in request.path else b"<ListBucketResult/>"
        return None if is_restored else aws_error(403, "InvalidObjectState", "Not valid for its storage class")

    with proxy(bucket.server.endpoint, archive) as endpoint:
        store, source = S3Store(*(given := access(bucket, endpoint))), Source(location=given[0])
        if is_restored:
            assert [file.path for file in data_files(store, source)] == ["a.csv", "b.csv"]
        else:
            with pytest.raises(StorageError, match=r"b\.csv.*Restore it"):
                data_files(store, source)
