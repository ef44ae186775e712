"""The helpers of Dataiku's Ray tutorial, with the same names, arguments and results."""

from dku_ray_ml.dss.tutorial import (
    copy_project_lib_to_tmp,
    extract_packages_list_from_pyenv,
    s3_credentials_from_dataset,
    s3_credentials_from_managed_folder,
    s3_path_from_dataset,
    s3_path_from_managed_folder,
    wait_until_rayjob_completes,
)

__all__ = [
    "copy_project_lib_to_tmp",
    "extract_packages_list_from_pyenv",
    "s3_credentials_from_dataset",
    "s3_credentials_from_managed_folder",
    "s3_path_from_dataset",
    "s3_path_from_managed_folder",
    "wait_until_rayjob_completes",
]
