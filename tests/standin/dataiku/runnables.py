class Runnable:
    def __init__(self, project_key, config, plugin_config):
        pass
