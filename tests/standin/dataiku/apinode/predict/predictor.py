"""The base classes of a custom prediction endpoint, and what the API node makes of their answers."""


class RegressionPredictor:
    def answers(self, features):
        predictions, custom_keys = self.predict(features)
        return [{"prediction": one, "customKeys": keys} for one, keys in zip(predictions, custom_keys, strict=True)]


class ClassificationPredictor:
    def answers(self, features):
        decisions, probas, custom_keys = self.predict(features)
        by_class = probas.rename(columns=lambda name: name.removeprefix("proba_")).to_dict("records")
        rows = zip(decisions, by_class, custom_keys, strict=True)
        return [{"prediction": one, "probas": chances, "customKeys": keys} for one, chances, keys in rows]
