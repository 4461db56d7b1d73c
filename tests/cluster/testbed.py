"""A real Ray cluster and a real S3 server, in network namespaces that have no route out.

Every host has a namespace of its own, and a private disk under one and the same path.
"""

import os
import re
import secrets
import shutil
import subprocess
import sys
import tempfile
import time
from contextlib import contextmanager, suppress
from pathlib import Path

import psutil

from tests.commands import Command

BIN = Path(sys.executable).parent
HOSTS = ("laptop", "s3", "head", "worker1", "worker2")
ADDRESSES = {host: f"10.77.0.{number}" for number, host in enumerate(HOSTS, start=1)}
DASHBOARD, GCS = f"http://{ADDRESSES['head']}:8265", f"{ADDRESSES['head']}:6379"
SECRET_KEY = "secret-" + secrets.token_hex(8)


def why_not():
    """The reason why no testbed can be built here, if there is one."""
    if absent := [name for name in ("ip", "unshare", "weed") if not shutil.which(name)]:
        return f"needs {' and '.join(absent)} on PATH (weed is conda-forge's seaweedfs)"
    if subprocess.run(["unshare", "--net", "--mount", "true"], capture_output=True).returncode:
        return "needs the right to make network and mount namespaces"
    return None


def ip(*words):
    subprocess.run(["ip", *words], check=True)


def wait_for(condition, seconds=180):
    deadline = time.time() + seconds
    while not (result := condition()):
        assert time.time() < deadline, "timed out"
        time.sleep(0.2)
    return result


class Testbed:
    __test__ = False

    def __init__(self):
        # Ray's socket paths must be short.
        self.folder = Path(tempfile.mkdtemp(prefix="pd", dir="/var/tmp"))
        self.disk = self.folder / "disk"
        self.token = secrets.token_hex(32)
        self._started = []
        self._namespaces = []

    def __enter__(self):
        try:
            self._wire()
            self.start_s3()
            self.python("laptop", "s3().create_dir('bucket')", retry=True)
        except BaseException:
            self.__exit__()
            raise
        return self

    def __exit__(self, *exception):
        for namespace in self._namespaces:
            self._kill_in(namespace)
            ip("netns", "delete", namespace)
        for process in self._started:
            process.wait()
        shutil.rmtree(self.folder, ignore_errors=True)

    def namespace(self, host):
        return f"{self.folder.name}-{host}"

    def _wire(self):
        for host in ("switch", *HOSTS):
            ip("netns", "add", self.namespace(host))
            self._namespaces.append(self.namespace(host))
        switch = ["-n", self.namespace("switch"), "link"]
        ip(*switch, "add", "hub", "up", "type", "bridge")
        self.disk.mkdir()
        for host, address in ADDRESSES.items():
            there = ["-n", self.namespace(host)]
            ip(
                *switch,
                "add",
                host,
                "type",
                "veth",
                "peer",
                "name",
                "eth0",
                "netns",
                self.namespace(host),
            )
            ip(*switch, "set", host, "master", "hub", "up")
            ip(*there, "address", "add", f"{address}/24", "dev", "eth0")
            ip(*there, "link", "set", "eth0", "up")
            ip(*there, "link", "set", "lo", "up")
            (self.folder / host / ".ray").mkdir(parents=True)
            (self.folder / host / ".ray/auth_token").write_text(self.token)
            (self.folder / host / "ray_bootstrap_config.yaml").write_text("{}")

    def prefix(self, host):
        enter = f"mount --bind {self.folder / host} {self.disk} && hostname {host}"
        if host == "s3":  # SeaweedFS keeps sockets of fixed names there
            enter += " && mount -t tmpfs tmpfs /tmp"
        enter += f' && cd {self.disk} && exec "$@"'
        return [
            "ip",
            "netns",
            "exec",
            self.namespace(host),
            "unshare",
            "--uts",
            "sh",
            "-c",
            enter,
            "sh",
        ]

    def environment(self, **more):
        return {
            "PATH": f"{BIN}:{os.environ['PATH']}",
            "HOME": str(self.disk),
            "TMPDIR": str(self.disk),
            "RAY_TMPDIR": str(self.disk),
            "PODIUM_CACHE_DIR": str(self.disk / "cache"),
            "AWS_ENDPOINT_URL": f"http://{ADDRESSES['s3']}:8333",
            "AWS_ACCESS_KEY_ID": "podium",
            "AWS_SECRET_ACCESS_KEY": SECRET_KEY,
            "AWS_EC2_METADATA_DISABLED": "true",
            "HF_HUB_OFFLINE": "1",
            "RAY_AUTH_MODE": "token",
            "RAY_USAGE_STATS_ENABLED": "0",
            # A dead node is noticed in seconds, and not in half a minute.
            "RAY_health_check_initial_delay_ms": "0",
            "RAY_health_check_period_ms": "1000",
            "RAY_health_check_timeout_ms": "4000",
            "RAY_health_check_failure_threshold": "3",
            **more,
        }

    def _spawn(self, host, *command, **more):
        with open(self.folder / f"{host}.log", "a") as log:
            process = subprocess.Popen(
                [*self.prefix(host), *command], env=self.environment(**more), stdout=log, stderr=log
            )
        self._started.append(process)
        return process

    def start_s3(self):
        # The server gets a /tmp of its own, which could hide the program.
        weed = shutil.copy(shutil.which("weed"), self.folder)
        self._spawn(
            "s3", weed, "server", f"-dir={self.disk}", f"-ip={ADDRESSES['s3']}", "-s3",
            "-master.volumeSizeLimitMB=256", "-volume.max=64", "-master.telemetry=false",
            "-metricsPort=9327",
        )  # fmt: skip

    def s3_requests(self):
        counts = re.findall(
            r"^SeaweedFS_s3_request_total\S* (\S+)", self.api("/metrics", 9327, "s3"), re.M
        )
        return int(sum(map(float, counts)))

    @contextmanager
    def s3_unplugged(self):
        address = [f"{ADDRESSES['s3']}/32"]
        ip("-n", self.namespace("laptop"), "route", "add", "unreachable", *address)
        try:
            yield
        finally:
            ip("-n", self.namespace("laptop"), "route", "delete", "unreachable", *address)

    def start_node(self, host, cpus=1, gpus=0, **more):
        role = [f"--address={GCS}"]
        if host == "head":
            role = ["--head", "--port=6379", f"--dashboard-host={ADDRESSES['head']}"]
        process = self._spawn(
            host, "ray", "start", *role, f"--node-ip-address={ADDRESSES[host]}",
            f"--num-cpus={cpus}", f"--num-gpus={gpus}", "--object-store-memory=200000000",
            "--metrics-export-port=8080", "--disable-usage-stats", **more,
        )  # fmt: skip
        assert process.wait(180) == 0, (self.folder / f"{host}.log").read_text()

    def processes(self, host):
        return self._processes_in(self.namespace(host))

    def _processes_in(self, namespace):
        found = []
        for pid in subprocess.check_output(["ip", "netns", "pids", namespace], text=True).split():
            with suppress(psutil.Error):
                found.append(psutil.Process(int(pid)))
        return found

    def named(self, host, pattern):
        found = []
        for process in self.processes(host):
            with suppress(psutil.Error):
                found += [process] * bool(re.search(pattern, " ".join(process.cmdline())))
        return found

    def kill_host(self, host):
        self._kill_in(self.namespace(host))

    def _kill_in(self, namespace):
        """A namespace of ours holds only what we started."""
        while processes := self._processes_in(namespace):
            for process in processes:
                with suppress(psutil.Error):
                    process.kill()
            time.sleep(0.1)

    def command(self, host, *arguments, **more):
        return Command(
            *arguments, prefix=self.prefix(host), env=self.environment(**more), inherit=False
        )

    def podium(self, host, *arguments, expect=0, **more):
        return self.command(host, *arguments, **more).wait(expect)

    def python(self, host, code, retry=False):
        """Run code on a host, where `s3()` gives the store. Gives what it prints."""
        opening = (
            "import os; from pyarrow import fs\n"
            "s3 = lambda: fs.S3FileSystem(endpoint_override=os.environ['AWS_ENDPOINT_URL'], "
            "region='us-east-1', allow_bucket_creation=True)\n"
        )
        command = [*self.prefix(host), sys.executable, "-c", opening + code]
        deadline = time.time() + 90 * retry
        while True:
            done = subprocess.run(command, env=self.environment(), capture_output=True, text=True)
            if done.returncode == 0 or time.time() > deadline:
                assert done.returncode == 0, done.stderr
                return done.stdout

    def upload(self, folder, key):
        code = f"fs.copy_files({str(folder)!r}, 'bucket/{key}', destination_filesystem=s3())"
        self.python("laptop", code, retry=True)

    def download(self, key, folder):
        self.python(
            "laptop",
            f"from pathlib import Path\nstore = s3()\n"
            f"for info in store.get_file_info(fs.FileSelector('bucket/{key}', recursive=True)):\n"
            f"    if info.is_file:\n"
            f"        path = Path({str(folder)!r}, info.path.removeprefix('bucket/{key}/'))\n"
            f"        path.parent.mkdir(parents=True, exist_ok=True)\n"
            f"        path.write_bytes(store.open_input_file(info.path).read())",
        )
        return folder

    def api(self, path, port=8265, host="head"):
        """A page of the dashboard, or of another of a host's servers."""
        return self.python(
            "laptop",
            "from urllib.request import Request, urlopen\n"
            f"headers = {{'Authorization': 'Bearer {self.token}'}}\n"
            f"request = Request('http://{ADDRESSES[host]}:{port}{path}', None, headers)\n"
            "print(urlopen(request).read().decode())",
        )

    def worker_logs(self, host):
        logs = (self.folder / host).glob("ray/session_2*/logs/worker-*.err")
        return [log.read_text() for log in logs]

    def worker_lines(self, host):
        """The line that Podium's workers on a host have logged for each model."""
        return re.findall("^Training .*", "".join(self.worker_logs(host)), re.MULTILINE)
