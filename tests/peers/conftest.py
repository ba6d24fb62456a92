"""rhain as a command, and real servers on loopback."""

import contextlib
import getpass
import json
import os
import shutil
import signal
import socket
import subprocess
import time
from pathlib import Path

import boto3
import pytest

RHAIN = os.environ["RHAIN"]
CASES = Path(__file__).parents[1] / "cases"
# Nothing of the user's own account, and no instance metadata, is ever asked for.
BARE = {"PATH": os.environ["PATH"], "HOME": "/nonexistent", "AWS_EC2_METADATA_DISABLED": "true"}
USERS = {"owner": ["Admin", "Read", "Write", "List"], "archive": ["Read:sources", "List:sources"], "me": ["Read:mine"]}


def keys(user):
    return {"accessKeyId": user, "secretAccessKey": f"{user}-secret-word"}


def rhain(*words, env=None, code=0, cwd=None):
    done = subprocess.run(
        [RHAIN, *map(str, words)], env=BARE | (env or {}), cwd=cwd, capture_output=True, text=True, timeout=240
    )
    assert done.returncode == code, done.stderr
    assert "secret-word" not in done.stdout + done.stderr
    return done


def evaluate(code, env=None):
    return json.loads(rhain("eval", "--json", code, env=env).stdout)


def wait_for(condition, seconds=60):
    deadline = time.monotonic() + seconds
    while not (found := condition()):
        assert time.monotonic() < deadline, "it did not happen in time"
        time.sleep(0.05)
    return found


def free_ports(count):
    with contextlib.ExitStack() as stack:
        sockets = [stack.enter_context(socket.create_server(("127.0.0.1", 0))) for _ in range(count)]
        return [each.getsockname()[1] for each in sockets]


def listens(port):
    with socket.socket() as probe:
        return probe.connect_ex(("127.0.0.1", port)) == 0


@contextlib.contextmanager
def running(words, env, log):
    with log.open("a") as output:
        process = subprocess.Popen(
            list(map(str, words)), env=env, cwd=log.parent, stdout=output, stderr=output, start_new_session=True
        )
    try:
        yield process
    finally:
        with contextlib.suppress(ProcessLookupError):
            os.killpg(process.pid, signal.SIGKILL)
        process.wait()


@pytest.fixture(autouse=True)
def in_empty_folder(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)


class Buckets:
    def __init__(self, port):
        self.url = f"http://127.0.0.1:{port}"
        self.endpoint = {"AWS_ENDPOINT_URL_S3": self.url, "AWS_REGION": "us-east-1"}
        self.env = self.endpoint | {"AWS_ACCESS_KEY_ID": "owner", "AWS_SECRET_ACCESS_KEY": "owner-secret-word"}
        self.client = boto3.client(
            "s3",
            endpoint_url=self.url,
            region_name="us-east-1",
            aws_access_key_id="owner",
            aws_secret_access_key="owner-secret-word",
        )

    def upload(self, folder, bucket, prefix):
        for path in Path(folder).rglob("*"):
            if path.is_file():
                self.client.put_object(
                    Bucket=bucket, Key=f"{prefix}/{path.relative_to(folder)}", Body=path.read_bytes()
                )

    def objects(self, bucket, prefix):
        pages = self.client.get_paginator("list_objects_v2").paginate(Bucket=bucket, Prefix=f"{prefix}/")
        names = [item["Key"] for page in pages for item in page.get("Contents", []) if not item["Key"].endswith("/")]
        return {
            n.removeprefix(f"{prefix}/"): self.client.get_object(Bucket=bucket, Key=n)["Body"].read() for n in names
        }

    def download(self, bucket, prefix, folder):
        shutil.rmtree(folder, ignore_errors=True)
        for name, content in self.objects(bucket, prefix).items():
            Path(folder, name).parent.mkdir(parents=True, exist_ok=True)
            Path(folder, name).write_bytes(content)
        return folder


@pytest.fixture(scope="session")
def s3(tmp_path_factory):
    folder = tmp_path_factory.mktemp("seaweed")
    identities = [
        {"name": user, "credentials": [{"accessKey": user, "secretKey": f"{user}-secret-word"}], "actions": actions}
        for user, actions in USERS.items()
    ]
    anyone = {"name": "anonymous", "actions": ["Read:public", "List:public"]}
    (folder / "keys.json").write_text(json.dumps({"identities": [*identities, anyone]}))
    flags = [f"{part}.port{kind}" for part in ("s3", "master", "volume", "filer") for kind in ("", ".grpc")]
    ports = dict(zip(flags, free_ports(len(flags)), strict=True))
    words = ["weed", "server", "-ip=127.0.0.1", "-ip.bind=127.0.0.1", f"-dir={folder}", "-s3", "-s3.config=keys.json"]
    words += ["-s3.port.iceberg=0", "-master.telemetry=false", "-master.volumeSizeLimitMB=64", "-volume.max=200"]
    with running([*words, *(f"-{flag}={port}" for flag, port in ports.items())], BARE, folder / "log"):
        wait_for(lambda: listens(ports["s3.port"]))
        buckets = Buckets(ports["s3.port"])
        for bucket in "work", "sources", "mine", "public":
            buckets.client.create_bucket(Bucket=bucket)
            buckets.upload(CASES / "events/data", bucket, "data")
        yield buckets


@pytest.fixture(scope="session")
def slurm(tmp_path_factory):
    folder, host, (control, node) = tmp_path_factory.mktemp("slurm"), socket.gethostname().split(".")[0], free_ports(2)
    (folder / "slurm.conf").write_text(f"""
ClusterName=tests
SlurmctldHost={host}(127.0.0.1)
SlurmctldPort={control}
SlurmdPort={node}
SlurmUser={getpass.getuser()}
SlurmdUser={getpass.getuser()}
CommunicationParameters=NoCtldInAddrAny,NoInAddrAny
AuthType=auth/none
CredType=cred/none
ProctrackType=proctrack/linuxproc
TaskPlugin=task/none
MpiDefault=none
SelectType=select/cons_tres
SelectTypeParameters=CR_CPU
SchedulerParameters=batch_sched_delay=0,sched_min_interval=0
SlurmdParameters=config_overrides
ReturnToService=2
MaxArraySize=4
StateSaveLocation={folder}
SlurmdSpoolDir={folder}
SlurmctldPidFile={folder}/control.pid
SlurmdPidFile={folder}/node.pid
NodeName={host} NodeAddr=127.0.0.1 CPUs=4 RealMemory=4000
PartitionName=short Nodes=ALL Default=YES State=UP
""")
    env = BARE | {"SLURM_CONF": str(folder / "slurm.conf"), "PATH": f"{BARE['PATH']}:/usr/sbin"}
    with running(["slurmctld", "-D"], env, folder / "log"), running(["slurmd", "-D"], env, folder / "log"):
        wait_for(lambda: listens(control))
        wait_for(lambda: b"idle" in subprocess.run(["sinfo"], env=env, capture_output=True).stdout)
        yield env


def slurm_workers():
    """The workers of this test, known by their units, which lie in its folder."""
    found = []
    for process in Path("/proc").glob("[0-9]*"):
        try:
            words = (process / "cmdline").read_text().split("\0")
        except OSError:
            continue
        if words[:2] == [RHAIN, "worker"] and any(word.startswith(f"{Path.cwd()}/") for word in words):
            found.append(int(process.name))
    return found


@pytest.fixture
def emulator(tmp_path):
    """The variables with which to invoke the function `rhain`, and those with which to be it."""
    (port,) = free_ports(1)
    words = ["cargo-lambda", "lambda", "watch", "--only-lambda-apis", "-A", "127.0.0.1", "-P", port]
    folder = tmp_path / "emulator"
    (folder / "src").mkdir(parents=True)
    (folder / "src/main.rs").write_text("fn main() {}")
    (folder / "Cargo.toml").write_text('[package]\nname = "rhain"\nversion = "0.0.0"\nedition = "2021"\n[workspace]')
    with running(words, os.environ | {"CARGO_NET_OFFLINE": "true"}, folder / "log"):
        wait_for(lambda: listens(port))
        function = {
            "AWS_LAMBDA_RUNTIME_API": f"http://127.0.0.1:{port}/.rt/rhain",
            "AWS_LAMBDA_FUNCTION_NAME": "rhain",
            "AWS_LAMBDA_FUNCTION_MEMORY_SIZE": "2048",
            "AWS_LAMBDA_FUNCTION_VERSION": "1",
        }
        yield {"AWS_ENDPOINT_URL_LAMBDA": f"http://127.0.0.1:{port}"}, BARE | function
