"""A recipe's inputs and outputs as locations on S3, each with the credentials of its own connection."""

from collections.abc import Mapping
from typing import Any

import dataiku
from dataiku import customrecipe

from ..errors import DssError, Problems, SettingsError
from ..spec.cluster import Cluster
from ..spec.locations import Location, Source, normal_url
from ..storage.credentials import Provider
from .calls import ask, logger
from .connections import Connection
from .datasets import read_source

NOWHERE = Location(url="")  # stands for a location with a problem, so that the others are still checked


def input_name(role: str) -> str:
    return str(next(iter(customrecipe.get_input_names_for_role(role)), ""))


def output_name(role: str) -> str:
    return str(next(iter(customrecipe.get_output_names_for_role(role)), ""))


class Flow:
    def __init__(self, cluster: Cluster, problems: Problems) -> None:
        self._sends_credentials, self._problems = cluster.credentials == "connection", problems
        self.providers: dict[str, Provider] = {}

    def source(self, key: str, name: str) -> Source:
        """The dataset `name`, which the job knows as `key`."""
        with self._problems.gather():
            dataset, config, location = self.dataset(key, name)
            return read_source(dataset, name, config, location)
        return Source(location=NOWHERE)

    def dataset(self, key: str, name: str) -> tuple[Any, Mapping[str, Any], Location]:
        if not name:
            raise SettingsError("The recipe lacks a dataset. Add it on the recipe's Input/Output tab.")
        dataset = ask(f"open dataset '{name}'", lambda: dataiku.Dataset(name))
        config = ask(f"describe dataset '{name}'", dataset.get_config)
        if config.get("type") != "S3":
            raise SettingsError(
                f"Dataset '{name}' is stored on {config.get('type')}, but the cluster only reaches S3. Store it on an "
                "S3 connection, with a Sync recipe for example."
            )
        url = ask(f"locate dataset '{name}'", lambda: dataset.get_location_info()["info"]["path"])
        return dataset, config, self._located(key, config["params"]["connection"], url)

    def training_sources(self) -> dict[str, Source]:
        roles = ["train", "validation"] if input_name("validation") else ["train"]
        return {role: self.source(role, input_name(role)) for role in roles}

    def folder(self, key: str, name: str) -> Location:
        """A model folder."""
        with self._problems.gather():
            if not name:
                raise SettingsError("The recipe lacks its model folder. Add it on the recipe's Input/Output tab.")
            label, settings, location = self.managed_folder(key, name)
            if (settings.get("partitioning") or {}).get("dimensions"):
                raise SettingsError(
                    f"Folder '{label}' is partitioned, but it holds one model in use. Remove its partitioning, and use "
                    "a "
                    "folder for each model."
                )
            return location
        return NOWHERE

    def managed_folder(self, key: str, name: str) -> tuple[str, Mapping[str, Any], Location]:
        """Its label, its settings, and its root."""
        info = ask(f"describe folder {name}", lambda: dataiku.Folder(name).get_info())
        label = info.get("name") or name
        if info.get("type") != "S3":
            raise SettingsError(
                f"Folder '{label}' is stored on {info.get('type')}, but the cluster only reaches S3. Create the folder "
                "on "
                "an S3 connection."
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
                f"so its S3 connection cannot be learned. Ask for read access to {info['projectKey']}, or copy the "
                f"folder into this project. ({error})"
            ) from error
        url = f"s3://{info['accessInfo']['bucket']}/{info['accessInfo'].get('root', '').lstrip('/')}"
        return label, settings, self._located(key, settings["params"]["connection"], url)

    def _located(self, key: str, name: str, url: str) -> Location:
        connection = Connection(name)
        if self._sends_credentials:
            self.providers[key] = connection.credentials
            return connection.location(url)
        try:
            return connection.location(url)
        except DssError:
            logger.warning(
                "The details of connection '%s' cannot be read, so the nodes' own S3 endpoint and the bucket's "
                "default encryption apply",
                name,
            )
            return Location(url=normal_url(url))
