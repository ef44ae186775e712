"""Calls to a job's workers, their failures and their recovery, with no Ray."""
