from . import STATE


def _names(side, role):
    return [f"{STATE['project']}.{STATE[side][role]}"] if role in STATE[side] else []


def get_input_names_for_role(role, full=True):
    return _names("inputs", role)


def get_output_names_for_role(role, full=True):
    return _names("outputs", role)


def get_recipe_config():
    return STATE["config"]
