from . import record


class Scenario:
    def set_scenario_variables(self, **variables):
        record("variables", variables)
