import re

from . import record


def save_data(id, payload, content_type, label=None, project_key=None, encoding=None):
    assert re.fullmatch(r"[\w-]+", id, re.ASCII)
    record("insight", {"id": id, "page": payload.decode(), "type": content_type, "label": label})
