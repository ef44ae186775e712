"""Datasets and folders as locations on S3, each with the credentials of its own connection."""

from collections.abc import Mapping
from typing import Any

import dataiku
from dataiku import customrecipe

from ..errors import DssError, SettingsError
from ..spec.cluster import Cluster
from ..spec.locations import Location, normal_url
from ..storage.credentials import Provider
from .calls import ask, logger
from .connections import Connection

NOWHERE = Location(url="")  # stands for a location with a problem, so that the others are still checked


def input_name(role: str) -> str:
    return str(next(iter(customrecipe.get_input_names_for_role(role)), ""))


def output_name(role: str) -> str:
    return str(next(iter(customrecipe.get_output_names_for_role(role)), ""))


class Flow:
    def __init__(self, cluster: Cluster) -> None:
        self._sends_credentials = cluster.credentials == "connection"
        self.providers: dict[str, Provider] = {}  # those that the job is sent
        self.connections: dict[str, Connection] = {}

    def dataset(self, key: str, name: str) -> tuple[Any, Mapping[str, Any], Location]:
        if not name:
            raise SettingsError("The recipe lacks a dataset. Add it on the recipe's Input/Output tab.")
        dataset = ask(f"open dataset '{name}'", lambda: dataiku.Dataset(name))
        config = ask(f"describe dataset '{name}'", dataset.get_config)
        if config.get("type") != "S3":
            raise SettingsError(
                f"Dataset '{name}' is stored on {config.get('type')}, which the cluster does not reach.",
                "Store it on an S3 connection, with a Sync recipe for example.",
            )
        url = ask(f"locate dataset '{name}'", lambda: dataset.get_location_info()["info"]["path"])
        return dataset, config, self._located(key, config["params"]["connection"], url)

    def managed_folder(self, key: str, name: str) -> tuple[str, Mapping[str, Any], Location]:
        """Its label, its settings, and its root."""
        info = ask(f"describe folder {name}", lambda: dataiku.Folder(name).get_info())
        label = info.get("name") or name
        if info.get("type") != "S3":
            raise SettingsError(
                f"Folder '{label}' is stored on {info.get('type')}, which the cluster does not reach.",
                "Create the folder on an S3 connection.",
            )
        project = dataiku.api_client().get_project(info["projectKey"])
        try:
            settings = ask(
                f"describe folder {name}", lambda: project.get_managed_folder(info["id"]).get_settings().get_raw()
            )
        except DssError as error:
            if info["projectKey"] == dataiku.default_project_key():
                raise
            raise DssError(
                f"Folder '{label}' is shared from the project {info['projectKey']}, whose settings you may not read, "
                f"so its S3 connection cannot be learned. ({error})",
                f"Ask for read access to {info['projectKey']}, or copy the folder into this project.",
            ) from error
        url = f"s3://{info['accessInfo']['bucket']}/{info['accessInfo'].get('root', '').lstrip('/')}"
        return label, settings, self._located(key, settings["params"]["connection"], url)

    def _located(self, key: str, name: str, url: str) -> Location:
        connection = self.connections[key] = Connection(name)
        if self._sends_credentials:
            location, self.providers[key] = connection.location(url, needs_credentials=True), connection.credentials
            return location
        try:
            return connection.location(url)
        except DssError:
            logger.warning(
                "The details of connection '%s' cannot be read, so the nodes' own S3 endpoint and the bucket's "
                "default encryption apply",
                name,
            )
            return Location(url=normal_url(url))
