from . import STATE


def _names(side, role):
    names = STATE[side].get(role, [])
    return [f"{STATE['project']}.{name}" for name in ([names] if isinstance(names, str) else names)]


def get_input_names_for_role(role, full=True):
    return _names("inputs", role)


def get_output_names_for_role(role, full=True):
    return _names("outputs", role)


def get_recipe_config():
    return STATE["config"]
