from . import STATE


def get_plugin_config():
    return {"config": STATE["config"], "pluginConfig": {}}


def get_step_config():
    """Presets are left as references here."""
    return {
        name: {"mode": "PRESET", "name": "ray"} if name == "cluster" else value
        for name, value in STATE["config"].items()
    }
