"""A real Kubernetes control plane on loopback, with the KubeRay CRDs and no nodes."""

import re
import secrets
from contextlib import ExitStack

import requests
import trustme
import yaml

from dku_ray_ml.launch.processes import free_ports, is_listening, service

from .parts import ROOT, need, program, until
from .proxy import proxy

USER = "dss"


def documented(kind):
    """The object of that kind in the docs."""
    blocks = re.findall(r"```yaml\n(.*?)```", (ROOT / "docs/kubernetes.md").read_text(), re.S)
    return next(item for block in blocks for item in yaml.safe_load_all(block) if item.get("kind") == kind)


class ControlPlane(ExitStack):
    def __init__(self, folder, crds):
        super().__init__()
        self._folder, self._crds = folder, crds
        self.tokens = {"admin": secrets.token_hex(16), USER: secrets.token_hex(16)}
        self.dashboard = ""  # of the one head pod that runs
        self._store, self._peer, self._port = free_ports(3)
        self.url = f"https://127.0.0.1:{self._port}"

    def __enter__(self):
        try:
            self._start()
        except BaseException:
            self.close()
            raise
        return self

    def call(self, method, path, body=None):
        kind = "application/merge-patch+json" if method == "PATCH" else "application/json"
        return requests.request(
            method,
            self.url + path,
            json=body,
            params={"fieldValidation": "Strict"} if body else {},
            headers={"Authorization": f"Bearer {self.tokens['admin']}", "Content-Type": kind},
            verify=self._folder / "ca.pem",
            timeout=30,
        )

    def must(self, method, path, body=None):
        reply = self.call(method, path, body)
        assert reply.ok, reply.text
        return reply.json()

    def kubeconfig(self, user, namespace="default"):
        path = self._folder / f"{user}-{namespace}.kubeconfig"
        contexts = {"elsewhere": "kube-public", "ours": namespace}
        config = {
            "current-context": "ours" if user == "admin" else "elsewhere",
            "clusters": [{"name": "c", "cluster": {"server": self.url, "certificate-authority": "ca.pem"}}],
            "users": [{"name": "u", "user": {"token": self.tokens[user]}}],
            "contexts": [
                {"name": name, "context": {"cluster": "c", "user": "u", "namespace": space}}
                for name, space in contexts.items()
            ],
        }
        path.write_text(yaml.safe_dump({"apiVersion": "v1", "kind": "Config", **config}))
        return str(path)

    def namespace(self):
        """A fresh one, in which our user has exactly the Role of the docs."""
        name = f"ray-{secrets.token_hex(4)}"
        self.must("POST", "/api/v1/namespaces", {"metadata": {"name": name}})
        role, binding = documented("Role"), documented("RoleBinding")
        binding["subjects"] = [{"kind": "User", "name": USER}]
        for plural, item in (("roles", role), ("rolebindings", binding)):
            item["metadata"]["namespace"] = name
            self.must("POST", f"/apis/rbac.authorization.k8s.io/v1/namespaces/{name}/{plural}", item)
        until(lambda: self.call("GET", f"/api/v1/namespaces/{name}/serviceaccounts/default").ok)
        return name

    def install_crds(self):
        for path in self._crds.glob("*.yaml"):
            crd = yaml.load(path.read_text(), getattr(yaml, "CSafeLoader", yaml.SafeLoader))
            self.must("POST", "/apis/apiextensions.k8s.io/v1/customresourcedefinitions", crd)
        until(lambda: all(self.call("GET", f"/apis/ray.io/v1/{plural}").ok for plural in ("rayjobs", "rayclusters")))

    def _start(self):
        folder, authority = self._folder, trustme.CA()
        authority.cert_pem.write_to_path(folder / "ca.pem")
        issued = authority.issue_cert("127.0.0.1")
        issued.cert_chain_pems[0].write_to_path(folder / "server.pem")
        issued.private_key_pem.write_to_path(folder / "server.key")
        (folder / "tokens").write_text(f"{self.tokens['admin']},admin,1,system:masters\n{self.tokens[USER]},{USER},2\n")
        store, peer = (f"http://127.0.0.1:{port}" for port in (self._store, self._peer))
        self._run(
            "etcd",
            f"--data-dir=etcd --unsafe-no-fsync --listen-client-urls={store} --advertise-client-urls={store} "
            f"--listen-peer-urls={peer} --initial-advertise-peer-urls={peer} --initial-cluster=default={peer}",
            lambda: is_listening(self._store),
        )
        # An endpoint may not be a loopback address, so the pod network is an HTTP proxy that leads back to loopback.
        pod_network = self.enter_context(proxy(lambda: self.dashboard, lambda _: None))
        self._run(
            "kube-apiserver",
            f"--etcd-servers={store} --bind-address=127.0.0.1 --advertise-address=127.0.0.1 --secure-port={self._port} "
            "--endpoint-reconciler-type=none --service-cluster-ip-range=198.51.100.0/24 --authorization-mode=RBAC "
            "--token-auth-file=tokens --tls-cert-file=server.pem --tls-private-key-file=server.key "
            "--service-account-key-file=server.key --service-account-signing-key-file=server.key "
            f"--service-account-issuer={self.url}",
            lambda: is_listening(self._port) and self.call("GET", "/readyz").ok,
            HTTP_PROXY=pod_network,
        )

    def start_controllers(self):
        """After the CRDs, which the garbage collector would otherwise take half a minute to find."""
        common = f"--kubeconfig={self.kubeconfig('admin')} --leader-elect=false --secure-port=0"
        self._run("kube-controller-manager", f"{common} --controllers=garbagecollector,resourcequota,serviceaccount")
        self._run("kube-scheduler", common)

    def _run(self, name, options, is_ready=lambda: True, **environment):
        command = [
            need(
                program(name),
                "needs Kubernetes' servers: micromamba create -p .tools -c conda-forge kubernetes-server etcd",
            ),
            *options.split(),
        ]
        self.enter_context(
            service(command, {"HOME": str(self._folder), **environment}, self._folder / f"{name}.log", is_ready)
        )
