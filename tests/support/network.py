"""Hosts in network namespaces, joined by a router that can be a firewall. None has a way to anywhere else."""

import ctypes
import os
import subprocess
from contextlib import ExitStack, contextmanager
from itertools import count

from dku_ray_ml.launch.embedded import head_options

from .parts import need, program
from .rays import QUICK_TO_NOTICE, Ray

ROUTER = "10.99.0.1"
_NETWORK, _OWN = 0x40000000, "/proc/thread-self/ns/net"  # CLONE_NEWNET
_EPHEMERAL = "32768-60999"
_RAY_PORTS = "node-manager object-manager dashboard-agent-listen dashboard-agent-grpc runtime-env-agent metrics-export"
_libc = ctypes.CDLL(None)


class Network(ExitStack):
    """The namespaces have no names, so they go with their last process."""

    def __init__(self):
        super().__init__()
        need(program("ip"), "needs iproute2")
        self._spaces, self._numbers = {}, count(2)
        self._add_space(ROUTER)
        self._ip(ROUTER, f"address add {ROUTER}/32 dev lo", "rule add priority 1 iif lo lookup main")
        with self.at(ROUTER), open("/proc/sys/net/ipv4/ip_forward", "w") as forwarding:
            forwarding.write("1")

    @contextmanager
    def at(self, address):
        """The sockets and processes that this thread makes meanwhile are on that host."""
        with open(_OWN) as before:
            assert _libc.setns(self._spaces[address].fileno(), _NETWORK) == 0
            try:
                yield address
            finally:
                assert _libc.setns(before.fileno(), _NETWORK) == 0

    def add_host(self):
        address = f"10.99.0.{(number := next(self._numbers))}"
        self._add_space(address)
        space, link = f"/proc/{os.getpid()}/fd/{self._spaces[address].fileno()}", f"host{number}"
        self._ip(ROUTER, f"link add name {link} type veth peer name eth0 netns {space}", f"link set {link} up")
        self._ip(ROUTER, f"route add {address} dev {link} src {ROUTER}")
        self._ip(address, f"address add {address}/32 dev eth0", "link set eth0 up", f"route add {ROUTER} dev eth0")
        self._ip(address, f"route add 10.99.0.0/24 via {ROUTER}")
        return address

    @contextmanager
    def firewall(self, action):
        """Lets only Ray's ports through between hosts. `action`: "blackhole" drops the rest, "prohibit" rejects it."""
        rule = f"priority 2 ipproto tcp sport {_EPHEMERAL} dport {_EPHEMERAL} {action}"
        self._ip(ROUTER, f"rule add {rule}")
        try:
            yield
        finally:
            self._ip(ROUTER, f"rule delete {rule}")

    def cut_off(self, address):
        """As when a host loses its power: no socket is closed, and no packet is answered."""
        self._ip(ROUTER, f"route replace blackhole {address}")
        self._ip(address, "address flush dev eth0")

    def _add_space(self, address):
        with open(_OWN) as before:
            need(_libc.unshare(_NETWORK) == 0, "needs the right to make network namespaces, as root has")
            self._spaces[address] = self.enter_context(open(_OWN))  # noqa: SIM115
            assert _libc.setns(before.fileno(), _NETWORK) == 0
        self._ip(address, "link set lo up")

    def _ip(self, address, *commands):
        with self.at(address):
            subprocess.run([program("ip"), "-batch", "-"], input="\n".join(commands), text=True, check=True)


class RoutedRay(Ray):
    """The head is on the router, and each other node on a host of its own."""

    def __init__(self, network):
        super().__init__(cpus=0, RAY_ENABLE_WINDOWS_OR_OSX_CLUSTER="1", **QUICK_TO_NOTICE)
        self._network, self.hosts = network, {}

    def start_head(self):
        with self._network.at(ROUTER):
            return self._start(ROUTER, 0, head_options(self.folder, *self._ports))

    def add_node(self, cpus):
        ports = [f"--{name}-port={port}" for port, name in enumerate(_RAY_PORTS.split(), 9000)]
        options = [f"--address={ROUTER}:{self._port}", "--min-worker-port=10002", "--max-worker-port=10999", *ports]
        with self._network.at(address := self._network.add_host()):
            self.hosts[address] = self._start(address, cpus, options)

    def state(self, kind):
        with self._network.at(ROUTER):
            return super().state(kind)
