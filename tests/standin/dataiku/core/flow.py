FLOW = {"currentActivityId": "compute_model_NP"}
